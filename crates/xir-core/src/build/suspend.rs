//! Suspensions and their clauses.

use super::{Error, FunctionBuilder, Label, Operand, Result, Val};
use crate::{Access, Binding, Export, Extension, Lifetime, Op, Scalar, Suspend, Term, Type, Yield};

/// The exports and Extensions of one suspension.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Clauses {
    exports: Vec<(String, Operand)>,
    extensions: Vec<Handler>,
}

#[derive(Clone, Debug)]
struct Handler {
    name: String,
    lifetime: Lifetime,
    bindings: Vec<(Access, Operand)>,
}

impl Clauses {
    /// No clauses.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets the host read `value` from the suspended frame as `name`.
    pub fn export(mut self, name: &str, value: impl Into<Operand>) -> Self {
        self.exports.push((name.into(), value.into()));
        self
    }

    /// Runs the host's handler `name`. A `read` binding is a scalar; the others are a slot or a field of one.
    pub fn extension(
        mut self,
        name: &str,
        lifetime: Lifetime,
        bindings: impl IntoIterator<Item = (Access, impl Into<Operand>)>,
    ) -> Self {
        let bindings = bindings.into_iter().map(|(access, value)| (access, value.into())).collect();
        self.extensions.push(Handler { name: name.into(), lifetime, bindings });
        self
    }
}

/// Suspensions.
impl FunctionBuilder<'_> {
    /// Suspends at a new token, whose name must be unique in the module, and goes on after its `resume`.
    pub fn suspend(&mut self, token: &str, clauses: Clauses) -> Result {
        let clauses = self.clauses(clauses)?;
        let resume = self.resume_block(token);
        self.end_suspended(resume, clauses)?;
        self.receive(resume, &[]).map(drop)
    }

    /// Yields `values` at a new token, and goes on after its `resume` with the values that were sent in.
    pub fn yield_values(&mut self, token: &str, values: &[Operand]) -> Result<Vec<Val>> {
        let values = self.scalars("yielded values", values, &self.func.yields.clone())?;
        let (token, resume) = (self.tokens.next_key(), self.resume_block(token));
        self.end(Term::Yield(Box::new(Yield::new(token, resume.1, values))))?;
        self.receive(resume, &self.func.takes.clone())
    }

    fn receive(&mut self, resume: Label, types: &[Scalar]) -> Result<Vec<Val>> {
        self.switch_to(resume)?;
        if types.is_empty() && self.handler.is_none() {
            return Ok(Vec::new());
        }
        self.throwing(types, |outcome| Op::Receive(Box::new(outcome)))
    }

    /// A new block that resumes a new token. It needs one [`Self::suspend_to`]; any other branch to it is a
    /// transfer.
    pub fn resume_block(&mut self, token: &str) -> Label {
        let label = self.block();
        self.func.blocks[label.1].resume = Some(self.tokens.push(token.into()));
        label
    }

    /// Ends the block by suspending at the token of `resume`. Such a `resume` has no `try`, so no handler may be set.
    pub fn suspend_to(&mut self, resume: Label, clauses: Clauses) -> Result {
        if self.handler.is_some() {
            return Err(Error::Nesting(
                "`suspend_to` cannot catch what is thrown in: within a `try`, use `suspend`",
            ));
        }
        let clauses = self.clauses(clauses)?;
        self.end_suspended(resume, clauses)
    }

    fn end_suspended(&mut self, resume: Label, clauses: (Vec<Export>, Vec<Extension>)) -> Result {
        let resume = self.block_of(resume)?;
        let mut suspend = Suspend::new(self.func.blocks[resume].resume.ok_or(Error::NotResume)?, resume);
        (suspend.exports, suspend.extensions) = clauses;
        self.end(Term::Suspend(Box::new(suspend)))
    }

    fn clauses(&mut self, clauses: Clauses) -> Result<(Vec<Export>, Vec<Extension>)> {
        let mut exports = Vec::new();
        for (name, value) in clauses.exports {
            exports.push(Export::new(name, self.operand_with(value, "a scalar", Type::scalar)?.0));
        }
        let mut extensions = Vec::new();
        for Handler { name, lifetime, bindings } in clauses.extensions {
            let bindings = bindings.into_iter().map(|(access, value)| {
                let (value, _) = match access {
                    Access::Read => self.operand_with(value, "a scalar", Type::scalar)?,
                    Access::Write | Access::ReadWrite => self.scalar_ref(value)?,
                };
                Ok(Binding::new(access, value))
            });
            extensions.push(Extension::new(name, lifetime, bindings.collect::<Result<_>>()?));
        }
        Ok((exports, extensions))
    }
}
