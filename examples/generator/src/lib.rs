//! A small language whose generators are values, to show how a front end embeds the stages.
//!
//! ```text
//! program    = {("gen" | "fn") name "(" [name {"," name}] ")" block}
//! block      = "{" {statement} "}"
//! statement  = ["let"] name "=" expression ";" | "mem" "[" expression "]" "=" expression ";" | expression ";"
//!            | "let" name "," name "=" ("send" | "raise") arguments ";"
//!            | "if" condition block ["else" block] | "while" condition block | "for" name "in" expression block
//!            | "try" block ("catch" name | "finally") block | ("return" | "throw") expression ";" | "break" ";"
//! condition  = expression ("==" | "!=" | "<" | "<=" | ">" | ">=") expression
//! expression = "yield" expression | "yield" "from" name arguments | product {("+" | "-") product}
//! product    = atom {("*" | "/" | "%") atom}
//! atom       = number | name | name arguments | "mem" "[" expression "]" | "(" expression ")"
//! arguments  = "(" [expression {"," expression}] ")"
//! ```
//!
//! Every value is an `i64`, and `#` starts a comment. Calling a `gen` gives a generator that has not run yet. `send`
//! and `raise` continue one, and give 1 with what it yields or 0 with what it returns. `free` ends one, `print` prints
//! a number, and `mem` is an array that all share. The program is the generator `main`, whose values are printed too.
//!
//! ```
//! let source = "gen down(n) { while n > 0 { yield n; n = n - 1; } }
//!               gen main(n) { for x in down(n) { yield x * x; } }";
//! let mut squares = Vec::new();
//! let split = generator::split(&generator::translate("squares.gen", source)?)?;
//! generator::interpret(&split, &[3], |value| squares.push(value))?;
//! assert_eq!(squares, [9, 4, 1]);
//! # Ok::<(), generator::Error>(())
//! ```

mod front;
mod lexer;
#[cfg(feature = "native")]
mod native;
mod portable;

pub use front::translate;
#[cfg(feature = "native")]
pub use native::{build, execute};
pub use portable::{interpret, split};
use xir_core::host::{Arg, Fault, Host, Link};
use xir_core::{Const, Scalar, Type};

/// A fault in the source, a stage's own error, a trap, or a throw that nothing caught.
pub type Error = Box<dyn std::error::Error + Send + Sync>;

const MEMORY_WORDS: usize = 1 << 16;
const ARENA_BYTES: usize = 64 << 20;

/// The host: it gives what the program prints to a closure.
struct Sink<F>(F);

impl<F: FnMut(i64)> Host for Sink<F> {
    fn link_extern(&mut self, name: &str, _: &[Type], _: &[Scalar]) -> Option<Link> {
        (name == "print").then_some(0)
    }

    fn call(&mut self, _: Link, args: &[Arg<'_>], _: &mut [Const]) -> Result<(), Fault> {
        args.iter().filter_map(|arg| arg.scalar()).for_each(|value| self.0(value.signed()));
        Ok(())
    }
}
