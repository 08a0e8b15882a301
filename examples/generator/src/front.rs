//! From source to XIR in one pass. The builder makes the blocks and the SSA form.

use std::num::NonZeroU16;

use xir_core::Scalar::I64;
use xir_core::build::{Clauses, FunctionBuilder, Loop, ModuleBuilder, Operand, Val, Var};
use xir_core::{BinOp, CmpOp, FuncKind, Pos, Verified};

use crate::Error;
use crate::lexer::Words;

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

/// How deep blocks and parentheses may nest, which bounds the parser's recursion.
const NESTING: usize = 100;

/// The module whose `@main` is the generator in `source`. Traps point into the file called `name`.
pub fn translate(name: &str, source: &str) -> Result<Verified, Error> {
    let mut words = Words::new(source);
    let params = header(&mut words)?;

    let module = ModuleBuilder::new();
    let main = module.declare("main", FuncKind::Coro, &vec![I64.into(); params.len()], &[])?;
    let mut front = Front::new(words, module.define(main)?, module.source(name)?);
    for (name, value) in params.into_iter().zip(front.b.params()) {
        front.declare(name, value.into())?;
    }
    front.block()?;
    if !front.words.take().is_empty() {
        return Err(front.words.error("expected the end of the file"));
    }
    front.b.ret_void()?;
    front.b.finish()?;
    Ok(module.finish()?)
}

/// The names of the parameters.
fn header<'a>(words: &mut Words<'a>) -> Result<Vec<&'a str>, Error> {
    words.expect("gen")?;
    words.expect("(")?;
    let mut params = Vec::new();
    while !words.eat(")") {
        if !params.is_empty() {
            words.expect(",")?;
        }
        params.push(words.name()?);
    }
    Ok(params)
}

struct Front<'a> {
    words: Words<'a>,
    b: FunctionBuilder<'a>,
    file: NonZeroU16,
    /// The variables in scope, innermost last.
    scope: Vec<(&'a str, Var)>,
    loops: Vec<Loop>,
    yields: u32,
    depth: usize,
}

impl<'a> Front<'a> {
    fn new(words: Words<'a>, b: FunctionBuilder<'a>, file: NonZeroU16) -> Self {
        Self { words, b, file, scope: Vec::new(), loops: Vec::new(), yields: 0, depth: 0 }
    }

    fn block(&mut self) -> Result<(), Error> {
        self.words.expect("{")?;
        let outer = self.scope.len();
        while !self.words.eat("}") {
            self.nested(Self::statement)?;
        }
        self.scope.truncate(outer);
        Ok(())
    }

    fn statement(&mut self) -> Result<(), Error> {
        match self.words.name()? {
            "if" => return self.conditional(),
            "while" => return self.repetition(),
            "break" => {
                let innermost =
                    self.loops.last().ok_or_else(|| self.words.error("`break` outside a loop"))?;
                self.b.break_loop(*innermost)?;
            }
            "yield" => {
                let value = self.sum()?;
                self.yields += 1;
                self.b.suspend(&format!("Yield{}", self.yields), Clauses::new().export("value", value))?;
            }
            "let" => {
                let (name, value) = (self.words.name()?, self.assigned()?);
                self.declare(name, value)?;
            }
            name => {
                let (var, value) = (self.variable(name)?, self.assigned()?);
                self.b.write(var, value)?;
            }
        }
        self.words.expect(";")
    }

    fn conditional(&mut self) -> Result<(), Error> {
        let condition = self.condition()?;
        self.b.begin_if(condition)?;
        self.block()?;
        if self.words.eat("else") {
            self.b.begin_else()?;
            self.block()?;
        }
        Ok(self.b.end_if()?)
    }

    fn repetition(&mut self) -> Result<(), Error> {
        let this = self.b.begin_loop()?;
        let condition = self.condition()?;
        self.b.break_unless(this, condition)?;
        self.loops.push(this);
        self.block()?;
        self.loops.pop();
        Ok(self.b.end_loop()?)
    }

    fn assigned(&mut self) -> Result<Operand, Error> {
        self.words.expect("=")?;
        self.sum()
    }

    fn condition(&mut self) -> Result<Val, Error> {
        let left = self.sum()?;
        let op = self.words.choose(COMPARISONS).ok_or_else(|| self.words.error("expected a comparison"))?;
        let right = self.sum()?;
        Ok(self.b.compare(op, left, right)?)
    }

    fn sum(&mut self) -> Result<Operand, Error> {
        self.chain(SUMS, |front| front.chain(PRODUCTS, Self::atom))
    }

    /// One or more `operand`s with `operators` between them, grouped from the left.
    fn chain(
        &mut self,
        operators: &[(&str, BinOp)],
        operand: fn(&mut Self) -> Result<Operand, Error>,
    ) -> Result<Operand, Error> {
        let mut left = operand(self)?;
        while let Some(op) = self.words.choose(operators) {
            let (line, right) = (self.words.line(), operand(self)?);
            self.b.set_pos(Pos::new(self.file, line, 0));
            left = self.b.binary(op, left, right)?.into();
        }
        Ok(left)
    }

    fn atom(&mut self) -> Result<Operand, Error> {
        match self.words.take() {
            "(" => self.nested(Self::sum).and_then(|value| self.words.expect(")").map(|()| value)),
            name if name.starts_with(char::is_alphabetic) => Ok(self.variable(name)?.into()),
            number => Ok(number.parse::<i64>().map_err(|_| self.words.error("expected a value"))?.into()),
        }
    }

    fn declare(&mut self, name: &'a str, value: Operand) -> Result<(), Error> {
        let var = self.b.var_from(value)?;
        self.b.name(var, name)?;
        self.scope.push((name, var));
        Ok(())
    }

    fn variable(&self, name: &str) -> Result<Var, Error> {
        let found = self.scope.iter().rfind(|(declared, _)| *declared == name);
        found.map(|&(_, var)| var).ok_or_else(|| self.words.error(format!("`{name}` is not declared")))
    }

    fn nested<T>(&mut self, parse: fn(&mut Self) -> Result<T, Error>) -> Result<T, Error> {
        if self.depth == NESTING {
            return Err(self.words.error(format!("this nests more than {NESTING} deep")));
        }
        self.depth += 1;
        let result = parse(self);
        self.depth -= 1;
        result
    }
}
