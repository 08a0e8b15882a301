//! Instruction selection for one routine.
//!
//! Arithmetic runs in all lanes, on whatever bits the inactive ones hold. An instance's own rows are written under
//! the block's mask. All else is done only for lanes that are also alive, as [`runtime`] explains.

mod buffer;
mod bulk;
mod control;
mod convert;
mod divide;
mod float;
mod int;
mod private;
mod runtime;
mod scalar;
mod shape;
mod value;
mod wide;
mod window;

use coro_abi::Interface;
use hashbrown::HashMap;
use xir_analysis::places::Places;
use xir_core::entity::SecondaryMap;
use xir_core::{Block, CmpOp, Function, Module, Op, Pos, Scalar, UnOp, Value};

use self::shape::Shape;
use self::value::{Halves, Val, parts_of};
use crate::build::{Builder, ZERO};
use crate::helper::{Helper, Work};
use crate::memory::{Memory, Rows};
use crate::scheme::Scheme;
use crate::{Class, Error, Isa, Operand, Reg, Routine};

/// What all routines share.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub(crate) module: &'a Module,
    pub(crate) interface: &'a Interface,
    pub(crate) scheme: &'a Scheme,
    pub(crate) isa: Isa,
}

struct Lowering<'a, 'm> {
    cx: Context<'a>,
    func: &'a Function,
    places: &'a Places,
    shape: &'a Shape,
    b: &'a Builder<'m>,
    helper: &'a mut Helper,
    /// The rows of the frame, of `%out` and of each slot.
    roots: HashMap<Value, Rows>,
    vals: SecondaryMap<Value, Option<Val>>,
    /// The variables of block parameters, and of values that are used beyond their scope.
    params: HashMap<Value, [Reg; 2]>,
    captures: HashMap<Value, [Reg; 2]>,
    /// The scalar that points to the window.
    window: Reg,
    /// The state of each lane of the window.
    next: Reg,
    /// Three rows through which words go to and from scalars.
    scratch: Rows,
    /// The lanes that run the routine.
    entered: Operand,
    /// The block that is being lowered, and its mask.
    block: Block,
    mask: Operand,
    pos: Option<Pos>,
}

/// Lowers `func`, which continues the instances in `state`.
pub(crate) fn routine(
    cx: Context<'_>,
    func: &Function,
    name: &str,
    state: u32,
    memory: &mut Memory,
    helper: &mut Helper,
) -> Result<Routine, Error> {
    let places = Places::new(func, &cx.module.shapes);
    let shape = Shape::new(func, &places);
    let (columns, scratch) = (memory.columns().clone(), memory.rows(3));
    let roots =
        [(func.params[0], Rows::Pool(columns.frame.start)), (func.params[2], Rows::Pool(columns.out.start))];
    let b = Builder::new(cx.isa, memory);
    let window = b.variable(Class::Scalar);
    let mut lowering = Lowering {
        cx,
        func,
        places: &places,
        shape: &shape,
        b: &b,
        helper,
        roots: roots.into(),
        vals: SecondaryMap::new(),
        params: HashMap::new(),
        captures: HashMap::new(),
        window,
        next: b.variable(Class::Vector),
        scratch,
        entered: ZERO,
        block: Block::ENTRY,
        mask: ZERO,
        pos: None,
    };
    lowering.windows(state)?;
    Ok(b.finish(name))
}

impl Lowering<'_, '_> {
    fn inst(&mut self, op: &Op) -> Result<(), Error> {
        if let Some(val) = self.uniform(op) {
            self.define(op.defs()[0], val);
            return Ok(());
        }
        let val = match *op {
            Op::Unary { op: UnOp::Copy, a, .. } => Some(self.get(a)),
            Op::Unary { op, a, .. } if self.ty(a).is_float() => self.float_unary(op, self.ty(a), self.get(a)),
            Op::Unary { op, a, .. } => self.int_unary(op, self.ty(a), self.get(a)),
            Op::Binary { op, a, b, .. } if op.divides() => {
                Some(self.divide(op, self.ty(a), self.get(a), self.get(b)))
            }
            Op::Binary { op, a, b, .. } if self.ty(a).is_float() => self.float_binary(op, a, b),
            Op::Binary { op, a, b, .. } => self.int_binary(op, self.ty(a), self.get(a), self.get(b)),
            Op::Compare { op, a, b, .. } => {
                Some(Val::word(self.compare(op, self.ty(a), self.get(a), self.get(b))))
            }
            Op::Select { cond, a, b, .. } => {
                Some(self.select(self.ty(a), self.get(cond).low(), self.get(a), self.get(b)))
            }
            Op::Cast { op, dst, a } => self.cast(op, self.ty(a), self.ty(dst), self.get(a)),
            Op::Load { dst, ptr } => self.load(self.ty(dst), ptr),
            Op::Get { .. } | Op::Peek { .. } | Op::Lookup { .. } => Some(self.read(op)),
            _ if self.private_effect(op) || self.write(op) => return Ok(()),
            _ => None,
        };
        let vals = match val {
            Some(val) => vec![val],
            None => self.lane_by_lane(Work::Op(op), self.mask)?,
        };
        op.defs().iter().zip(vals).for_each(|(&dst, val)| self.define(dst, val));
        Ok(())
    }

    fn compare(&self, op: CmpOp, ty: Scalar, a: Val, b: Val) -> Operand {
        match (a.scalar, b.scalar) {
            (Some(a), Some(b)) => self.uniform_compare(op, ty, a, b),
            _ if ty.is_float() => self.float_compare(op, ty, a, b),
            _ => self.int_compare(op, ty, a, b),
        }
    }

    fn select(&self, ty: Scalar, mask: Operand, a: Val, b: Val) -> Val {
        let (class, masks) = (parts_of(ty).1, self.part_masks(ty, mask));
        self.of_parts(ty, [0, 1].map(|at| self.b.select(class, masks[at], a.parts[at], b.parts[at])))
    }
}
