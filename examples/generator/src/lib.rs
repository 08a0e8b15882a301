//! A small generator language, to show how a front end embeds the stages.
//!
//! ```text
//! program    = "gen" "(" [name {"," name}] ")" block
//! block      = "{" {statement} "}"
//! statement  = ["let"] name "=" sum ";" | "yield" sum ";" | "break" ";"
//!            | "if" condition block ["else" block] | "while" condition block
//! condition  = sum ("==" | "!=" | "<" | "<=" | ">" | ">=") sum
//! sum        = product {("+" | "-") product}
//! product    = atom {("*" | "/" | "%") atom}
//! atom       = number | name | "(" sum ")"
//! ```
//!
//! Every value is an `i64`, and `#` starts a comment.
//!
//! ```
//! let module = generator::translate("squares.gen", "gen(n) { while n > 0 { yield n * n; n = n - 1; } }")?;
//! let mut squares = Vec::new();
//! generator::interpret(&generator::split(&module)?, &[3], |value| squares.push(value))?;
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
pub use native::execute;
pub use portable::{interpret, split};

/// A fault in the source, a stage's own error, or a trap.
pub type Error = Box<dyn std::error::Error + Send + Sync>;
