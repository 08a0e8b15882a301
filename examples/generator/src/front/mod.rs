//! From source to XIR in one pass over each body. The builder makes the blocks and the SSA form.

mod expression;
mod statement;

use std::collections::HashMap;
use std::num::NonZeroU16;

use xir_core::Scalar::I64;
use xir_core::build::{FunctionBuilder, Loop, ModuleBuilder, Operand, Val, Var};
use xir_core::{Func, FuncKind, Pos, Protocol, Type, Verified};

use crate::Error;
use crate::lexer::Words;

/// How deep blocks and parentheses may nest, which bounds the parser's recursion.
const NESTING: usize = 100;

/// Every generator yields a number, is sent one, and returns one. So any loop can consume any generator.
fn protocol() -> Protocol {
    Protocol::new(&[I64], &[I64], &[I64])
}

/// A function that has been declared.
#[derive(Clone, Copy)]
struct Function {
    id: Func,
    is_generator: bool,
    /// Whether its frame is known to have a fixed size, so that it can live in a slot.
    is_bounded: bool,
}

/// The module for `source`. Traps and debuggers point into the file called `name`.
pub fn translate(name: &str, source: &str) -> Result<Verified, Error> {
    let (module, mut words) = (ModuleBuilder::new(), Words::new(source));
    let (file, print) =
        (module.source(name)?, module.declare("print", FuncKind::Extern, &[I64.into()], &[])?);

    // Headers first, so that a function may use any other.
    let (mut functions, mut bodies) = (HashMap::new(), Vec::new());
    while !words.is_empty() {
        let is_generator = words
            .choose(&[("gen", true), ("fn", false)])
            .ok_or_else(|| words.error("expected `gen` or `fn`"))?;
        let (name, params) = (words.name()?, words.names()?);
        // Every function also takes the program's memory.
        let types: Vec<Type> = params.iter().map(|_| I64.into()).chain([Type::Buf(I64)]).collect();
        let id = match is_generator {
            true => module.declare_generator(name, &types, &protocol())?,
            false => module.declare(name, FuncKind::Fn, &types, &[I64])?,
        };
        functions.insert(name, Function { id, is_generator, is_bounded: false });
        bodies.push((name, params, words.block()));
    }
    for (name, params, words) in bodies {
        let b = module.define(functions[name].id)?;
        let memory = b.param(params.len())?;
        let (scope, loops, yields, depth) = Default::default();
        let front = Front {
            words,
            b,
            file,
            print,
            functions: &functions,
            name,
            memory,
            is_bounded: true,
            scope,
            loops,
            yields,
            depth,
        };
        let is_bounded = front.body(&params)?;
        functions.entry(name).and_modify(|function| function.is_bounded = is_bounded);
    }
    Ok(module.finish()?)
}

/// The state of one body.
struct Front<'a, 'm> {
    words: Words<'a>,
    b: FunctionBuilder<'m>,
    file: NonZeroU16,
    print: Func,
    functions: &'m HashMap<&'a str, Function>,
    name: &'a str,
    memory: Val,
    /// Whether all that it has awaited so far is bounded.
    is_bounded: bool,
    /// The variables in scope, innermost last.
    scope: Vec<(&'a str, Var)>,
    loops: Vec<Loop>,
    yields: u32,
    depth: usize,
}

impl<'a> Front<'a, '_> {
    /// Translates the body, and says whether the function is bounded.
    fn body(mut self, params: &[&'a str]) -> Result<bool, Error> {
        for (name, value) in params.iter().zip(self.b.params()) {
            self.declare(name, value.into())?;
        }
        self.block()?;
        self.b.ret([0])?;
        self.b.finish()?;
        Ok(self.is_bounded)
    }

    /// Gives what follows the line of the last word.
    fn mark(&mut self) {
        self.b.set_pos(Pos::new(self.file, self.words.line(), 0));
    }

    fn declare(&mut self, name: &'a str, value: Operand) -> Result<(), Error> {
        let var = self.b.var(I64);
        self.b.write(var, value)?;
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
