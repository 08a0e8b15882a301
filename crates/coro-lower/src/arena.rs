//! The layout of the arena, and its allocator.
//!
//! The arena starts with a header at literal offsets: fixed cells, then whatever the passes reserve. The heap follows.
//! A block has one of a few sizes, and each size has a free list, linked through its blocks' first four bytes. A
//! block is named by its offset, which is never 0. Every access is an `arena` instruction, which is checked, so no
//! content of the arena can lead outside it.

use std::collections::BTreeMap;

use xir_core::Scalar::{Bool, I8, I32, I64};
use xir_core::{
    BinOp, Block, CastOp, CmpOp, Edge, Func, FuncKind, Op, Scalar, Shape, TrapKind, Value, limits,
};

use crate::Error;
use crate::code::{Code, Operand};
use crate::program::Program;

/// A scalar at a literal offset.
#[derive(Clone, Copy)]
pub(crate) struct Cell(pub(crate) u32, pub(crate) Scalar);

/// How many bytes are in use. The host reads this one.
const USED: Cell = Cell(0, I64);
/// The innermost waiting activation of the running instance, or 0.
pub(crate) const CHAIN: Cell = Cell(coro_abi::trace::CHAIN_OFFSET, I32);
/// While a suspension unwinds, the link after which the next record goes; else 0.
pub(crate) const TAIL: Cell = Cell(12, I32);
/// While a suspension unwinds, the last record of a callee that its caller will resume; else 0.
pub(crate) const PENDING: Cell = Cell(16, I32);
/// While a suspension unwinds, the number of its token.
pub(crate) const TOKEN: Cell = Cell(20, I32);
/// Whether the function about to be entered continues the staged record.
pub(crate) const RESUMING: Cell = Cell(24, Bool);
/// Whether the activation about to be resumed finds a throw in place of results, and its value.
pub(crate) const THREW: Cell = Cell(25, Bool);
pub(crate) const THROWN: Cell = Cell(32, I64);
/// The table of handles: its offset, its entries in use and in all, and one more than its first vacant one.
pub(crate) const HANDLES: Cell = Cell(40, I32);
pub(crate) const HANDLE_COUNT: Cell = Cell(44, I32);
pub(crate) const HANDLE_CAPACITY: Cell = Cell(48, I32);
pub(crate) const VACANT: Cell = Cell(52, I32);
const FIXED_BYTES: u32 = 64;

/// Where a block's link is.
pub(crate) const LINK: u32 = 0;

impl Code<'_> {
    pub(crate) fn read(&mut self, cell: Cell) -> Value {
        let ptr = self.arena(cell.0, cell.1.into());
        self.load(ptr)
    }

    pub(crate) fn write(&mut self, cell: Cell, value: impl Into<Operand>) {
        let ptr = self.arena(cell.0, cell.1.into());
        self.store(ptr, value);
    }

    /// The block at the `i32` `offset`.
    pub(crate) fn block_at(&mut self, offset: Value, shape: Shape) -> Value {
        let offset = self.widen(offset);
        self.arena(offset, shape)
    }
}

/// One size of block.
#[derive(Clone, Copy)]
pub(crate) struct SizeClass {
    pub(crate) bytes: u32,
    pub(crate) shape: Shape,
    free: Cell,
}

/// The part of the header that has been given out.
pub(crate) struct Arena {
    end: u32,
    classes: BTreeMap<u32, SizeClass>,
    grow: Func,
}

impl Arena {
    pub(crate) fn new(program: &mut Program) -> Self {
        let mut code = program.add("arena.grow", FuncKind::Fn, &[I64.into()], &[I32]);
        let start = code.read(USED);
        let end = code.binary(BinOp::Add, start, code.params()[0]);
        let too_far = code.compare(CmpOp::Ugt, end, limits::ARENA_BYTES);
        code.trap_if(too_far, TrapKind::Stack);
        // The host may save all that is in use, so that must lie within the arena.
        let last = code.binary(BinOp::Sub, end, 1);
        code.arena(last, I8.into());
        code.write(USED, end);
        let start = code.cast(CastOp::Trunc, start, I32);
        code.ret([start]);
        Self { end: FIXED_BYTES, classes: BTreeMap::new(), grow: code.id }
    }

    /// The offset of the header's end, where the next [`Self::reserve`] starts.
    pub(crate) fn end(&self) -> u32 {
        self.end
    }

    /// Adds `bytes` to the header, and gives their offset. They start with any content.
    pub(crate) fn reserve(&mut self, bytes: u32) -> Result<u32, Error> {
        let end = self.end.checked_add(bytes.next_multiple_of(8)).filter(|&end| end <= limits::TYPE_BYTES);
        Ok(std::mem::replace(&mut self.end, end.ok_or(xir_core::ShapeError::TooLarge)?))
    }

    /// The size of the blocks that hold `bytes`. A block wastes less than 16 bytes or an eighth.
    pub(crate) fn rounded(bytes: u32) -> u32 {
        bytes.max(1).next_multiple_of((bytes.next_power_of_two() / 16).max(16))
    }

    /// The type of a block of `bytes`, which is a rounded size.
    pub(crate) fn shape(program: &mut Program, bytes: u32) -> Result<Shape, Error> {
        Ok(program.module.shapes.array((bytes / 8).into(), I64)?)
    }

    /// The class of the blocks that hold `bytes`.
    pub(crate) fn class(&mut self, program: &mut Program, bytes: u32) -> Result<SizeClass, Error> {
        let bytes = Self::rounded(bytes);
        if let Some(&class) = self.classes.get(&bytes) {
            return Ok(class);
        }
        let class =
            SizeClass { bytes, shape: Self::shape(program, bytes)?, free: Cell(self.reserve(4)?, I32) };
        self.classes.insert(bytes, class);
        Ok(class)
    }

    /// Takes the `i64` number of `bytes` from the end of the heap for good, and gives their offset.
    pub(crate) fn extend(&self, code: &mut Code<'_>, bytes: Value) -> Value {
        code.call(self.grow, vec![bytes])[0]
    }

    /// Allocates a block, and gives its offset and a `ref` to it.
    pub(crate) fn allocate(&self, code: &mut Code<'_>, class: SizeClass) -> (Value, Value) {
        let (found, offset) = code.block_with("allocated", &[I32]);
        let refill = code.aside("grow", |code| {
            let bytes = code.typed(I64, class.bytes);
            let fresh = self.extend(code, bytes);
            let link = code.block_at(fresh, I32.into());
            code.store(link, 0);
            code.jump(Edge::new(found, [fresh]));
        });
        let head = code.read(class.free);
        let reusable = code.compare(CmpOp::Ne, head, 0);
        code.br(reusable, Edge::new(found, [head]), refill);
        code.block = found;
        let block = code.block_at(offset[0], class.shape);
        let next = code.load_at(block, LINK, I32);
        code.write(class.free, next);
        (offset[0], block)
    }

    /// Gives back the `block` at `offset`.
    pub(crate) fn release(code: &mut Code<'_>, class: SizeClass, offset: Value, block: Value) {
        let head = code.read(class.free);
        code.store_at(block, LINK, I32, head);
        code.write(class.free, offset);
    }

    /// Makes the root start by emptying the arena.
    pub(crate) fn finish(self, program: &mut Program) -> Result<(), Error> {
        let fixed = program.module.shapes.array((FIXED_BYTES / 8).into(), I64)?;
        let mut code = program.add("arena.reset", FuncKind::Fn, &[], &[]);
        let cells = code.arena(0, fixed);
        code.clear(cells);
        self.classes.values().for_each(|class| code.write(class.free, 0));
        let header = code.typed(I64, self.end.next_multiple_of(16));
        self.extend(&mut code, header);
        code.ret([]);
        let reset = Op::call(code.id, Vec::new(), []);
        program.module.funcs[program.root].blocks[Block::ENTRY].insts.insert(0, reset.into());
        Ok(())
    }
}
