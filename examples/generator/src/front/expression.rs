//! Expressions.

use xir_core::build::{Operand, Val};
use xir_core::{BinOp, CmpOp};

use super::{Front, Function};
use crate::Error;

const COMPARISONS: &[(&str, CmpOp)] = &[
    ("==", CmpOp::Eq),
    ("!=", CmpOp::Ne),
    ("<", CmpOp::Slt),
    ("<=", CmpOp::Sle),
    (">", CmpOp::Sgt),
    (">=", CmpOp::Sge),
];
const SUMS: &[(&str, BinOp)] = &[("+", BinOp::Add), ("-", BinOp::Sub)];
const PRODUCTS: &[(&str, BinOp)] = &[("*", BinOp::Mul), ("/", BinOp::Sdiv), ("%", BinOp::Srem)];

impl Front<'_, '_> {
    pub(super) fn condition(&mut self) -> Result<Val, Error> {
        let left = self.expression()?;
        let op = self.words.choose(COMPARISONS).ok_or_else(|| self.words.error("expected a comparison"))?;
        let right = self.expression()?;
        Ok(self.b.compare(op, left, right)?)
    }

    pub(super) fn expression(&mut self) -> Result<Operand, Error> {
        if !self.words.eat("yield") {
            return self.chain(SUMS, |front| front.chain(PRODUCTS, Self::atom));
        }
        if !self.functions[self.name].is_generator {
            return Err(self.words.error("`yield` outside a generator"));
        }
        if self.words.eat("from") {
            let name = self.words.name()?;
            let (callee, args) = (self.function(name)?, self.call_arguments()?);
            self.is_bounded &= callee.is_bounded;
            return Ok(self.b.call(callee.id, &args)?[0].into());
        }
        let value = self.nested(Self::expression)?;
        self.mark();
        self.yields += 1;
        let sent = self.b.yield_values(&format!("{}.{}", self.name, self.yields), &[value])?;
        Ok(sent[0].into())
    }

    /// One or more `operand`s with `operators` between them, grouped from the left.
    fn chain(
        &mut self,
        operators: &[(&str, BinOp)],
        operand: fn(&mut Self) -> Result<Operand, Error>,
    ) -> Result<Operand, Error> {
        let mut left = operand(self)?;
        while let Some(op) = self.words.choose(operators) {
            let right = operand(self)?;
            self.mark();
            left = self.b.binary(op, left, right)?.into();
        }
        Ok(left)
    }

    fn atom(&mut self) -> Result<Operand, Error> {
        Ok(match self.words.take() {
            "(" => self.nested(Self::expression).and_then(|value| self.words.expect(")").map(|()| value))?,
            "mem" => self.index().and_then(|index| Ok(self.b.get(self.memory, index)?))?.into(),
            name @ ("print" | "free") => {
                let &[value] = &self.arguments()?[..] else {
                    return Err(self.words.error("expected one argument"));
                };
                if name == "free" {
                    self.b.free(value)?
                } else {
                    self.b.call(self.print, &[value]).map(drop)?
                }
                value
            }
            name if self.words.peek(0) == "(" => {
                let (callee, args) = (self.function(name)?, self.call_arguments()?);
                match callee.is_generator {
                    true => self.b.new_child(callee.id, &args)?.into(),
                    false => self.b.call(callee.id, &args)?[0].into(),
                }
            }
            name if name.starts_with(char::is_alphabetic) => self.b.read(self.variable(name)?)?.into(),
            number => number.parse::<i64>().map_err(|_| self.words.error("expected a value"))?.into(),
        })
    }

    pub(super) fn index(&mut self) -> Result<Operand, Error> {
        let index = self.words.expect("[").and_then(|()| self.nested(Self::expression))?;
        self.words.expect("]").map(|()| index)
    }

    pub(super) fn arguments(&mut self) -> Result<Vec<Operand>, Error> {
        let mut args = Vec::new();
        self.words.expect("(")?;
        while self.words.has_item(args.is_empty())? {
            args.push(self.nested(Self::expression)?);
        }
        self.mark();
        Ok(args)
    }

    /// The arguments of a function of the program, which also takes the memory.
    pub(super) fn call_arguments(&mut self) -> Result<Vec<Operand>, Error> {
        Ok([self.arguments()?, vec![self.memory.into()]].concat())
    }

    fn function(&self, name: &str) -> Result<Function, Error> {
        self.functions
            .get(name)
            .copied()
            .ok_or_else(|| self.words.error(format!("there is no function `{name}`")))
    }
}
