//! The rules on terminators.

use hashbrown::HashSet;

use super::error::{Fault, refuse};
use super::function::Checker;
use crate::text::is_bare_name;
use crate::{Binding, Block, Const, Edge, FuncKind, Op, Scalar, Suspend, Switch, Term, Yield};

impl Checker<'_> {
    pub(super) fn terminator(&self, term: &Term) -> Result<(), Fault> {
        match term {
            Term::Jump(_) | Term::Trap(..) => {}
            Term::Br(cond, _) => self.want(&[*cond], Scalar::Bool)?,
            Term::Switch(switch) => self.switch(switch)?,
            Term::Ret(values) => {
                let types = self.func.results.iter().map(|&ty| ty.into());
                self.want_each(values, types, (&format_args!("@{}", self.func.name), "result"))?;
            }
            Term::Suspend(suspend) => self.suspend(suspend)?,
            Term::Yield(yielding) => self.yielding(yielding)?,
            Term::Throw(value) => self.want(&[*value], Scalar::I64)?,
        }
        term.edges().iter().try_for_each(|edge| self.edge(edge))
    }

    fn edge(&self, edge: &Edge) -> Result<(), Fault> {
        let label = self.func.show_block(edge.to);
        if edge.to == Block::ENTRY {
            refuse!(label, "nothing may branch to {label}, the entry block");
        }
        let target = &self.func.blocks[edge.to];
        // Such parameters are refused where they stand.
        if target.resume.is_some() && !target.params.is_empty() {
            return Ok(());
        }
        let types = target.params.iter().map(|&param| self.func.values.ty(param));
        self.want_each(&edge.args, types, (&label, "parameter"))
    }

    fn switch(&self, switch: &Switch) -> Result<(), Fault> {
        let ty = self.scalar(switch.value)?;
        if !ty.is_int() {
            refuse!("switch", "`switch` is not defined on {ty}");
        }
        let mut cases = switch.cases().to_vec();
        cases.sort_unstable();
        if let Some(case) = cases.last().filter(|&&case| case > ty.mask()) {
            refuse!(case, "case {case} does not fit {ty}");
        }
        if let Some(pair) = cases.windows(2).find(|pair| pair[0] == pair[1]) {
            let case = Const::new(ty, pair[0]);
            refuse!(case, "this switch has case {case} twice");
        }
        Ok(())
    }

    fn yielding(&self, yielding: &Yield) -> Result<(), Fault> {
        let (token, name) = (&self.module.tokens[yielding.token], &self.func.name);
        if self.func.yields.is_empty() {
            refuse!("yield", "`yield {token}` in @{name}, whose header has no `yields`");
        }
        if self.func.blocks[yielding.resume.to].resume != Some(yielding.token) {
            refuse!(token, "`yield {token}` does not lead to a `resume {token}`");
        }
        self.want_each(&yielding.values, self.func.yields.iter().map(|&ty| ty.into()), (&"yield", "operand"))
    }

    fn suspend(&self, suspend: &Suspend) -> Result<(), Fault> {
        let token = &self.module.tokens[suspend.token];
        if self.func.kind != FuncKind::Coro {
            refuse!("suspend", "`suspend {token}` in fn @{}: only a coro can suspend", self.func.name);
        }
        if self.func.blocks[suspend.resume.to].resume != Some(suspend.token) {
            refuse!(token, "`suspend {token}` does not lead to a `resume {token}`");
        }
        let mut names =
            suspend.exports.iter().map(|it| &it.name).chain(suspend.extensions.iter().map(|it| &it.name));
        if let Some(name) = names.find(|name| !is_bare_name(name)) {
            refuse!(name, "{name:?} cannot be the name of an export or Extension");
        }
        let mut seen = HashSet::new();
        for export in &suspend.exports {
            self.scalar(export.value)?;
            if !seen.insert(&export.name) {
                refuse!(export.name, "this suspend exports {} twice", export.name);
            }
        }
        suspend.extensions.iter().flat_map(|ext| &ext.bindings).try_for_each(|binding| self.binding(binding))
    }

    fn binding(&self, binding: &Binding) -> Result<(), Fault> {
        if !binding.access.writes() {
            return self.scalar(binding.value).map(drop);
        }
        self.scalar_pointee(binding.value)?;
        let mut place = binding.value;
        // Well-typed `gep`s go one level down each, so a longer chain is a cycle.
        for _ in 0..=crate::limits::TYPE_NESTING {
            match self.definition(place) {
                Some(Op::Alloca { .. }) => return Ok(()),
                Some(&Op::Gep { base, index, .. }) if self.func.values.constant(index).is_some() => {
                    place = base
                }
                _ => break,
            }
        }
        let name = self.func.show(binding.value);
        refuse!(
            name,
            "writable binding {name} must be an alloca of this function, or reached from one by literal indices"
        );
    }
}
