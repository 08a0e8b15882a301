//! The in-memory form of XIR: plain data that anyone may edit. Only [`crate::Verified`] promises anything.

mod call;
mod child;
mod function;
mod inst;
mod module;
mod names;
mod opcode;
mod shapes;
mod suspend;
mod term;
mod trap;
mod types;
mod value;

pub use call::{Call, CallSite, Callee, Invoke, Outcome};
pub use child::{New, Protocol, Start, Step, StepKind};
pub use function::{Block, BlockData, FuncKind, Function};
pub use inst::{Inst, Op, Pos};
pub use module::{Func, FuncTable, FuncTableData, Module, Table, TableData, Token};
pub use names::Names;
pub use opcode::{BinOp, CastOp, CmpOp, UnOp};
pub use shapes::{Shape, ShapeData, ShapeError, Shapes};
pub use suspend::{Access, Binding, Export, Extension, Lifetime, Suspend, Yield};
pub use term::{Edge, Switch, Term};
pub use trap::{Trap, TrapKind};
pub use types::{Scalar, Type};
pub use value::{Const, Value, Values};

/// Declares a dense 32-bit id that indexes `cranelift_entity` maps and prints as `PREFIX0`.
/// It is for the stages of this very release, and is no part of the API.
#[macro_export]
#[doc(hidden)]
macro_rules! id {
    ($(#[$doc:meta])* $vis:vis $name:ident, $prefix:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        $vis struct $name(u32);
        $crate::entity::entity_impl!($name, $prefix);
    };
}

/// Declares an enum whose variants are spelt as words. A variant's position is its code in a capture,
/// so new variants go last.
macro_rules! keywords {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        pub enum $name { $($(#[$doc])* #[doc = concat!("(`", $word, "`)")] $variant,)* }

        impl $name {
            /// Every variant, in order.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The word for it in XIR text.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $word,)* }
            }

            /// The variant that is spelt `word`.
            pub fn from_name(word: &str) -> Option<Self> {
                match word { $($word => Some(Self::$variant),)* _ => None }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }
    };
}
use keywords;
