//! What the splitter says of its code, as plain data. The *source* is the prepared module that it split.

use std::ops::Range;

use coro_abi::Interface;
use smallvec::SmallVec;
use xir_core::entity::{PrimaryMap, SecondaryMap};
use xir_core::{Block, Const, Func, Function, Module, Scalar, Shapes, Value};

/// Bits of a bare frame, counted from its start.
pub type Bits = Range<u32>;

/// Split code, and where it keeps everything.
#[derive(Clone, Debug)]
pub struct Witness<'a> {
    /// The source. In its coros, a call of a coro ends its block, and no one reads the zeros of an `alloca`.
    pub source: &'a Module,
    /// What each function does to its `ref` parameters. One without a summary may do anything.
    pub summaries: SecondaryMap<Func, Option<Vec<Effect>>>,
    /// The coros: the root first, and each before those that it calls.
    pub routines: Vec<Routine>,
    /// The emitted functions, whose ids count from [`Self::first_code`]. Other ids are the source's.
    pub code: Vec<Code<'a>>,
    /// The id of the first.
    pub first_code: Func,
    /// The shapes of the source and of the emitted code.
    pub shapes: &'a Shapes,
    /// What the host is told.
    pub interface: &'a Interface,
}

/// What an instruction may do to some bytes behind a `ref`.
#[derive(Clone, Debug, Default)]
pub struct Effect {
    /// In a summary, the position of the parameter.
    pub param: usize,
    /// The bytes.
    pub bytes: Range<u32>,
    /// The type that they are read as, if it is always one scalar.
    pub scalar: Option<Scalar>,
    /// It may depend on what they held before.
    pub reads: bool,
    /// It may change them.
    pub writes: bool,
    /// It overwrites them all before it returns.
    pub kills: bool,
    /// It may suspend, and then read what they held meanwhile.
    pub reads_late: bool,
    /// It may change them, and then suspend.
    pub writes_early: bool,
    /// It overwrites them all between its last suspension and its return.
    pub kills_late: bool,
}

/// One coro of the source, and the homes of its state.
#[derive(Clone, Debug)]
pub struct Routine {
    /// The coro.
    pub func: Func,
    /// The emitted function by which it is called or started.
    pub entry: Func,
    /// The one by which it is continued, if it can wait.
    pub resume: Option<Func>,
    /// The parameters that are passed again to continue it.
    pub passed_again: Vec<Value>,
    /// The home of each scalar that has one.
    pub homes: Vec<(Value, Bits)>,
    /// How many low bits hold each scalar, from the end of the block that defines it.
    pub widths: PrimaryMap<Value, u8>,
    /// Disjoint parts of its slots that cover all that is read.
    pub slices: Vec<Slice>,
    /// The slots that are used in the frame and never copied, each with its first byte there.
    pub in_place: Vec<(Value, u32)>,
    /// The literal that makes a `splat` only say that its bytes are dead.
    pub dead_mark: Option<Value>,
    /// Where it can wait.
    pub points: Vec<Point>,
    /// The home of the number of the call that it waits at.
    pub selector: Option<Bits>,
    /// Lists of literal arguments, each with its position, for which callers count on less of the frame being used.
    pub cases: Vec<Vec<(usize, Const)>>,
    /// For a block that ends in a call, the one of the callee's cases that it is.
    pub case_of: SecondaryMap<Block, Option<usize>>,
    /// The paths that it can take.
    pub paths: Vec<Vertex>,
}

/// Bytes of a slot that wait together.
#[derive(Clone, Debug)]
pub struct Slice {
    /// The result of the `alloca`.
    pub slot: Value,
    /// The bytes.
    pub bytes: Range<u32>,
    /// Its home, if it is copied to one.
    pub home: Option<Bits>,
}

/// A `suspend` or a call at which a step can end.
#[derive(Clone, Debug)]
pub struct Point {
    /// The block that ends in it.
    pub block: Block,
    /// The number of the token, or the value of the selector.
    pub number: u32,
    /// The vertex at which paths go on once it is resumed, or once the resumed callee returns.
    pub next: u32,
}

/// A block on the paths of some owners.
#[derive(Clone, Debug)]
pub struct Vertex {
    /// The block. Without one, it only joins paths.
    pub block: Option<Block>,
    /// Whether a branch there tests its condition.
    pub decides: bool,
    /// The next vertices, each with the edge of the terminator whose arguments it gets.
    pub links: SmallVec<[(u32, Option<u32>); 2]>,
}

/// An emitted function before SSA construction: a value of the source is a variable, assigned wherever it is restored.
#[derive(Clone, Debug)]
pub struct Code<'a> {
    /// The function.
    pub func: &'a Function,
    /// The position of its coro in [`Witness::routines`].
    pub routine: usize,
    /// The parameter with the tile.
    pub tile: Option<Value>,
    /// The parameter with the lane.
    pub lane: Option<Value>,
    /// The parameter with the token to continue at, or 0 in a call.
    pub token: Option<Value>,
    /// Whether its first result is 0 or the token waited at.
    pub has_status: bool,
    /// What its parts are copies of.
    pub origins: &'a Origins,
}

/// What the parts of an emitted function are copies of.
#[derive(Clone, Debug, Default)]
pub struct Origins {
    /// For each variable, parameter and slot on the stack, the value of the source.
    pub values: SecondaryMap<Value, Option<Value>>,
    /// Where the source is: in a block, before the instruction with an index. Each block's marks are in order.
    pub marks: Vec<(Block, u32, Mark)>,
    /// The instructions that are copies: a block and an index, then the index in the source's block.
    pub copies: Vec<(Block, u32, u32)>,
}

/// Something that the source does at some place in emitted code.
#[derive(Clone, Copy, Debug)]
pub enum Mark {
    /// It starts this block.
    Start(Block),
    /// It takes this arm of its terminator, unless the emitted terminator has a case for its selector.
    Arm(u32),
}

impl<'a> Witness<'a> {
    /// The position in [`Self::code`] of the emitted function `id`.
    pub(crate) fn code_index(&self, id: Func) -> Option<usize> {
        id.as_u32()
            .checked_sub(self.first_code.as_u32())
            .map(|at| at as usize)
            .filter(|&at| at < self.code.len())
    }
}
