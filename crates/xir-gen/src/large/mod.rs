//! Large programs, each of a shape on which some algorithm is known to turn quadratic or overflow the stack.
//!
//! Every root is `coro @main(%seed: i64, %data: buf<i64>) -> i64`. All code depends on the seed and feeds the
//! result or the buffer, so an optimizer cannot remove it.

mod graphs;
mod renderer;
mod tokens;

use std::fmt;

use xir_core::Scalar::I64;
use xir_core::{BinOp, CmpOp, FuncKind, Module, Op, Type, Value};

use crate::writer::Writer;
use crate::{Argument, Program};

/// The elements of `%data`.
const DATA: u64 = 64;

macro_rules! shapes {
    ($($(#[$doc:meta])* $variant:ident = $name:literal, $size:literal, $write:path;)*) => {
        /// A shape of large program.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Large { $($(#[$doc])* $variant,)* }

        impl Large {
            /// Every shape.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Its name on a command line.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The size at which it is measured.
            pub const fn default_size(self) -> usize {
                match self { $(Self::$variant => $size,)* }
            }

            fn writer(self) -> fn(&mut Writer, usize) {
                match self { $(Self::$variant => $write,)* }
            }
        }
    };
}

shapes! {
    /// A path tracer's stages: six scopes with 90 live values, and most of the code in plain functions. At its
    /// default size the largest scope has about 2,700 blocks. From 10,000 on, the size is met exactly.
    Renderer = "renderer", 1_111_095, renderer::write;
    /// One long run of `if`-`else`.
    Conditionals = "conditionals", 100_000, graphs::conditionals;
    /// Two rails, each rung of which leads to both of the next.
    Ladder = "ladder", 100_000, graphs::ladder;
    /// A chain in which every block can leave for one exit.
    SharedExit = "shared-exit", 100_000, graphs::shared_exit;
    /// A chain of flags, each computed from the one before and then tested.
    Flags = "flags", 100_000, graphs::flags;
    /// Many values that are all live across many blocks and a suspension.
    Live = "live", 100_000, graphs::live;
    /// Suspensions, one after another.
    Suspends = "suspends", 100_000, tokens::suspends;
    /// Many tokens that fall into one long tail, which tests a flag that they set.
    Tail = "tail", 100_000, tokens::tail;
    /// A state machine: an integer slot picks the next of many tokens.
    States = "states", 100_000, tokens::states;
    /// A deep chain of suspending callees.
    Callees = "callees", 100_000, tokens::callees;
    /// Many calls of one suspending callee.
    CallSites = "call-sites", 100_000, tokens::call_sites;
}

impl Large {
    /// The program of this shape with about `size` instructions.
    pub fn generate(self, size: usize) -> Program {
        let mut module = Module::default();
        let mut main = function(&mut module, "main", FuncKind::Coro);
        self.writer()(&mut main, size);
        main.finish();
        let data = (0..DATA).map(|at| (I64, scramble(at as usize)).into()).collect();
        Program::new(module, vec![Argument::Scalar(12345i64.into()), Argument::Buffer(I64, data)])
    }
}

impl fmt::Display for Large {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl std::str::FromStr for Large {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let names = || Self::ALL.iter().map(|shape| shape.name()).collect::<Vec<_>>().join(", ");
        Self::ALL
            .iter()
            .copied()
            .find(|shape| shape.name() == name)
            .ok_or_else(|| format!("the shapes are {}", names()))
    }
}

/// Starts a function with the root's signature.
fn function<'m>(module: &'m mut Module, name: &str, kind: FuncKind) -> Writer<'m> {
    Writer::new(module, name, kind, &[I64.into(), Type::Buf(I64)], &[I64])
}

/// An odd number of 31 bits that differs with `salt`.
fn scramble(salt: usize) -> u64 {
    (salt as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 33 | 1
}

impl Writer<'_> {
    fn seed(&self) -> Value {
        self.func.params[0]
    }

    fn data(&self) -> Value {
        self.func.params[1]
    }

    /// One of a few instructions that lose none of the bits of `x`.
    fn stir(&mut self, x: Value) -> Value {
        let salt = scramble(self.count);
        match self.count % 4 {
            0 => self.binary_by(BinOp::Mul, x, salt),
            1 => self.binary_by(BinOp::Xor, x, salt),
            2 => self.binary_by(BinOp::Add, x, salt),
            _ => self.binary_by(BinOp::Rotl, x, salt % 31),
        }
    }

    /// Three instructions after which each bit depends on many bits of `x`.
    fn mix(&mut self, x: Value) -> Value {
        let high = self.binary_by(BinOp::Lshr, x, 29);
        let x = self.binary(BinOp::Xor, x, high);
        self.binary_by(BinOp::Mul, x, scramble(self.count))
    }

    /// Whether some `bits` of `x` are all zero.
    fn chance(&mut self, x: Value, bits: u32) -> Value {
        let some = self.binary_by(BinOp::And, x, ((1 << bits) - 1) << (self.count % 11));
        self.compare_to(CmpOp::Eq, some, 0)
    }

    /// The element of `%data` that `x` picks.
    fn fetch(&mut self, x: Value) -> Value {
        let index = self.binary_by(BinOp::And, x, DATA - 1);
        self.get(self.data(), index)
    }

    /// Writes `value` to `%data`.
    fn emit(&mut self, value: Value) {
        let (buf, index) = (self.data(), self.literal((I64, self.count as u64 % DATA)));
        self.push(Op::Set { buf, index, value });
    }
}
