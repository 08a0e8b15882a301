//! Reading one terminator.

use super::body::Body;
use super::cursor::{Cursor, Result};
use crate::{
    Access, Binding, Block, Edge, Export, Extension, Lifetime, Scalar, Suspend, Switch, Term, TrapKind, Type,
    Yield,
};

impl<'a> Body<'a, '_> {
    /// The terminator of `block`, if `opcode` starts one.
    pub(super) fn term(
        &mut self,
        block: Block,
        opcode: Cursor<'a>,
        line: &mut Cursor<'a>,
    ) -> Result<Option<Term>> {
        Ok(Some(match opcode.text {
            "jump" => Term::Jump(self.edge(line)?),
            "br" => {
                let cond = self.operand(line, Scalar::Bool)?;
                Term::Br(cond, [self.edge_after(",", line)?, self.edge_after(",", line)?])
            }
            "switch" => {
                let ty = line.scalar()?;
                let (value, default) = (self.operand(line, ty)?, self.edge_after(",", line)?);
                line.expect("[")?;
                let cases =
                    line.list("]", |line| Ok((line.literal(ty)?.bits(), self.edge_after(":", line)?)))?;
                Term::Switch(Switch::new(value, default, cases))
            }
            "ret" => {
                let types: Vec<Type> = self.func.results.iter().map(|&ty| ty.into()).collect();
                Term::Ret(self.operands(line, &types, opcode)?.into())
            }
            "trap" => {
                let named = line.text.starts_with(char::is_alphabetic);
                let kind =
                    if named { line.keyword("a kind of trap", TrapKind::from_name)? } else { TrapKind::User };
                let coded = line.text.starts_with(|first: char| first.is_ascii_digit());
                Term::Trap(kind, if coded { line.number("a 32-bit trap code")? } else { 0 })
            }
            "suspend" => Term::Suspend(Box::new(self.suspend(block, line)?)),
            "yield" => Term::Yield(Box::new(self.yielding(block, opcode, line)?)),
            "throw" => Term::Throw(self.operand(line, Scalar::I64)?),
            _ => return Ok(None),
        }))
    }

    fn yielding(&mut self, block: Block, opcode: Cursor<'a>, line: &mut Cursor<'a>) -> Result<Yield> {
        let token = line.bare_name("a token")?;
        if self.func.yields.is_empty() {
            let name = &self.func.name;
            return Err(
                opcode.fault(format_args!("`yield` in @{name}, whose header has no `yields` (version 2)"))
            );
        }
        self.suspends.push((token, block));
        let types: Vec<Type> = self.func.yields.iter().map(|&ty| ty.into()).collect();
        // Its target is set once the whole body is read.
        Ok(Yield::new(self.token(token), block, self.parenthesised(line, &types, opcode)?))
    }

    fn edge_after(&mut self, mark: &str, line: &mut Cursor<'a>) -> Result<Edge> {
        line.expect(mark)?;
        self.edge(line)
    }

    fn edge(&mut self, line: &mut Cursor<'a>) -> Result<Edge> {
        let name = line.bare_name("a label")?;
        let missing = || name.fault(format_args!("no block of this function is labelled {}", name.text));
        let to = *self.labels.get(name.text).ok_or_else(missing)?;
        if !line.eat("(") {
            return Ok(to.into());
        }
        let types: Vec<Type> =
            self.func.blocks[to].params.iter().map(|&param| self.func.values.ty(param)).collect();
        let args = self.operands(line, &types, name)?;
        line.expect(")").map(|()| Edge::new(to, args))
    }

    fn suspend(&mut self, block: Block, line: &mut Cursor<'a>) -> Result<Suspend> {
        let token = line.bare_name("a token")?;
        // Its target is set once the whole body is read.
        let mut suspend = Suspend::new(self.token(token), block);
        self.suspends.push((token, block));
        while line.eat(",") {
            let clause = *line;
            match line.word().text {
                "export" => {
                    let (name, ty) = (line.bare_name("the export's name")?, line.scalar()?);
                    suspend.exports.push(Export::new(name.text, self.operand(line, ty)?));
                }
                "ext" => {
                    let name = line.bare_name("the Extension's name")?;
                    let lifetime = line.keyword("`boundary`, `queued` or `resumed`", Lifetime::from_name)?;
                    line.expect("(")?;
                    let bindings = line.list(")", |line| self.binding(line))?;
                    suspend.extensions.push(Extension::new(name.text, lifetime, bindings));
                }
                _ => return Err(clause.expected("`export` or `ext`")),
            }
        }
        Ok(suspend)
    }

    fn binding(&mut self, line: &mut Cursor<'a>) -> Result<Binding> {
        let (access, scalar) =
            (line.keyword("`read`, `write` or `read_write`", Access::from_name)?, line.scalar()?);
        let ty = if access.writes() { Type::Ref(scalar.into()) } else { scalar.into() };
        Ok(Binding::new(access, self.operand(line, ty)?))
    }
}
