//! Emits each continuation function.
//!
//! A suspension stores its coro's state and returns the token; each caller in turn stores its own and hands the
//! token on. Continuing goes the other way: each caller makes its call again, with the token, and loads its own
//! state only once that call has returned.

mod allocas;
mod calls;
mod control;
mod restore;
mod save;

use coro_check::Origins;
use coro_prepare::CoroId;
use frame_layout::{CoroLayout, Entry, Slot};
use hashbrown::HashMap;
use smallvec::SmallVec;
use xir_analysis::items::Slice;
use xir_analysis::liveness::Vertex;
use xir_core::entity::{SecondaryMap, packed_option::PackedOption};
use xir_core::{Block, Function, Op, Scalar, Shape, Type, UnOp, Value, ssa};

use crate::abi::{Abi, Roles};
use crate::driver;
use crate::plan::Continuation;
use crate::tile::Tile;
use crate::writer::Writer;

/// A generated function that is not in SSA form yet.
pub(crate) struct Emitted {
    pub(crate) func: Function,
    pub(crate) roles: Roles,
    pub(crate) coro: CoroId,
    pub(crate) origins: Origins,
    /// The values that have several definitions, or none on some path.
    variables: Vec<Value>,
    /// The slots on the stack, still without an `alloca`.
    locals: Vec<Value>,
}

impl Emitted {
    /// A function of `coro` that only calls others.
    pub(crate) fn driver(coro: CoroId, (func, roles): (Function, Roles), origins: Origins) -> Self {
        Self { func, roles, coro, origins, variables: Vec::new(), locals: Vec::new() }
    }

    /// Places its `alloca`s and constructs SSA form.
    pub(crate) fn finish(mut self) -> Result<(Function, Roles), ssa::Error> {
        allocas::place(&mut self.func, &self.locals);
        ssa::construct(&mut self.func, &self.variables)?;
        Ok((self.func, self.roles))
    }
}

/// The functions of coro `id`, in the order of their ids.
pub(crate) fn emit(abi: &Abi<'_>, id: CoroId) -> Vec<Emitted> {
    let mut copies = SecondaryMap::new();
    copies.resize(abi.layout.coro(id).func.values.len());
    let mut funcs: Vec<_> =
        (0..abi.plan[id].len()).map(|at| Emitter::new(abi, id, at, &mut copies).run()).collect();
    funcs.extend(abi.has_dispatcher(id).then(|| driver::dispatcher(abi, id)));
    funcs
}

/// What a value of the coro has become. The coro's functions share the table, so that each costs only its own size;
/// an entry counts only for the function that made it.
#[derive(Clone, Copy, Default)]
struct Copied {
    made_by: u32,
    value: PackedOption<Value>,
}

struct Emitter<'a> {
    abi: &'a Abi<'a>,
    coro: CoroLayout<'a>,
    /// Its position among the coro's functions.
    at: usize,
    plan: &'a Continuation,
    w: Writer,
    roles: Roles,
    tile: Option<Tile<'a>>,
    copies: &'a mut SecondaryMap<Value, Copied>,
    /// For a `gep` with a run-time index: the block that last computed it, and the result there.
    elements: HashMap<Value, (Block, Value)>,
    origins: Origins,
    variables: Vec<Value>,
    locals: Vec<Value>,
    blocks: SecondaryMap<Vertex, Option<Block>>,
    pred_counts: SecondaryMap<Vertex, u32>,
    pending: Vec<(Vertex, Block)>,
    /// The exits that can share their stores.
    exits: save::Exits,
    /// The slots that were loaded once for several entries.
    preloaded: restore::Preloaded,
}

impl<'a> Emitter<'a> {
    fn new(abi: &'a Abi<'a>, id: CoroId, at: usize, copies: &'a mut SecondaryMap<Value, Copied>) -> Self {
        let (coro, plan) = (abi.layout.coro(id), &abi.plan[id][at]);
        let suffix = match (&plan.entries[..], plan.entries[0].entry) {
            ([_], Entry::Call) => "entry".to_owned(),
            ([_], Entry::Resume(point)) => match coro.suspend(point) {
                Some(suspend) => format!("at.{}", abi.layout.prepared().module().tokens[suspend.token]),
                None => format!("call.{}", coro.points[point].site_number),
            },
            _ => "shared".to_owned(),
        };
        let ((mut w, roles), mut pred_counts) =
            (abi.declare(abi.callee(id, at), &suffix), SecondaryMap::new());
        // Growing these step by step would copy them several times. An instruction brings about two values.
        let blocks = plan.flow.values().filter_map(|vertex| vertex.block);
        let size: usize = blocks.map(|block| coro.func.blocks[block].inst_count()).sum();
        w.func.blocks.reserve(plan.flow.len() + plan.entries.len());
        w.func.values.reserve(2 * size);
        let mut origins = Origins {
            values: SecondaryMap::new(),
            marks: Vec::with_capacity(2 * plan.flow.len()),
            copies: Vec::with_capacity(size),
        };
        origins.values.resize(2 * size);
        let targets = plan.flow.values().flat_map(|vertex| &vertex.links).map(|link| link.to);
        targets
            .chain(plan.entries.iter().filter_map(|entry| entry.start))
            .for_each(|to| pred_counts[to] += 1);
        let (tile, (variables, locals, blocks, pending, exits, preloaded)) =
            (abi.tile(roles), Default::default());
        Self {
            abi,
            coro,
            at,
            plan,
            w,
            roles,
            tile,
            copies,
            elements: HashMap::new(),
            origins,
            variables,
            locals,
            blocks,
            pred_counts,
            pending,
            exits,
            preloaded,
        }
    }

    fn run(mut self) -> Emitted {
        let (abi, coro, this) = (self.abi, self.coro, self.abi.callee(self.coro.id, self.at));
        for &param in coro.func.params.iter().filter(|&&param| abi.takes(this, param)) {
            let param = self.value(param);
            self.w.func.params.push(param);
        }
        if coro.id == CoroId::ROOT && abi.is_owned(coro.id) {
            let owner = self.w.define(Type::Ref(Scalar::I32.into()), |dst| Op::Alloca { dst });
            self.w.func.values.names.set(owner, "owner");
            self.roles.token.into_iter().for_each(|token| self.w.store(owner, token));
            self.roles.owner = Some(owner);
        }
        for &block in &self.plan.repeated {
            coro.func.blocks[block].each_def(|value| {
                if coro.func.values.scalar(value).is_some() {
                    self.variable(value);
                }
            });
        }
        self.count_exits();
        self.entries();
        self.preloaded.clear();
        while let Some((vertex, block)) = self.pending.pop() {
            self.w.block = block;
            self.vertex(vertex);
        }
        let Self { w, roles, origins, variables, locals, .. } = self;
        Emitted { func: w.func, roles, coro: coro.id, origins, variables, locals }
    }

    fn frame(&mut self) -> (&mut Tile<'a>, &mut Writer) {
        (self.tile.as_mut().expect("a coro with a suspension point has the tile"), &mut self.w)
    }

    fn slot(&self, item: u32) -> &'a Slot {
        self.coro.slot(item).expect("what is stored has a slot")
    }

    /// `slice` on the stack.
    fn slice(&mut self, slice: &Slice) -> Value {
        let shape = slice.scalar.map_or_else(|| self.abi.bytes[&(slice.range.len() as u32)], Into::into);
        self.part(self.coro.items.locals[slice.local].root, slice.range.start, shape)
    }

    /// `slice` in the frame, if it is not a scalar.
    fn bytes(&mut self, item: u32, slice: &Slice) -> Value {
        let (offset, shape) = (self.slot(item).offset(), self.abi.bytes[&(slice.range.len() as u32)]);
        let (tile, w) = self.frame();
        tile.at(w, offset, shape)
    }

    fn value(&mut self, value: Value) -> Value {
        let copied = &mut self.copies[value];
        if let Some(copy) = copied.value.expand().filter(|_| copied.made_by as usize == self.at) {
            return copy;
        }
        let copy = self.w.func.values.import(&self.coro.func.values, value);
        *copied = Copied { made_by: self.at as u32, value: copy.into() };
        if self.w.func.values.constant(copy).is_none() {
            self.origins.values[copy] = Some(value);
            self.locals.extend(self.coro.items.local(value).map(|_| copy));
        }
        copy
    }

    /// `value`, which from now on may be assigned anywhere.
    fn variable(&mut self, value: Value) -> Value {
        let variable = self.value(value);
        self.variables.push(variable);
        variable
    }

    /// The `shape` at `offset` in `root`.
    fn part(&mut self, root: Value, offset: u32, shape: Shape) -> Value {
        let slot = self.coro.items.local(root).and_then(|local| self.coro.in_place(local));
        if let Some((slot, tile)) = slot.zip(self.tile.as_mut()) {
            return tile.at(&mut self.w, slot.offset() + offset, shape);
        }
        let base = self.value(root);
        self.w.view(base, offset, shape)
    }

    /// `value` as an operand. A reference is built again from its root and its indices. The limit on the nesting of
    /// types does not bound the indices of a chain of `view`s, so this does not recurse.
    fn operand(&mut self, value: Value) -> Value {
        let (places, here) = (&self.coro.body.items.places, self.w.block);
        let Some(&(mut place)) = places.get(value) else { return self.value(value) };
        // The `gep`s that this block has not computed yet, innermost first, and the last one that it has.
        let (mut missing, mut element) = (Vec::new(), None);
        for step in places.path(value) {
            element = self.elements.get(&place.base).filter(|made| made.0 == here).map(|made| made.1);
            let Some(&array) = places.get(step.array).filter(|_| element.is_none()) else { break };
            missing.push((std::mem::replace(&mut place, array), step.index));
        }
        loop {
            let base = match element {
                Some(element) => self.w.view(element, place.offset, place.shape),
                None => self.part(place.root, place.offset, place.shape),
            };
            let Some((inner, index)) = missing.pop() else { return base };
            let (ty, index) = (self.coro.func.values.ty(inner.base), self.value(index));
            let made = self.w.define(ty, |dst| Op::Gep { dst, base, index });
            self.elements.insert(inner.base, (here, made));
            (element, place) = (Some(made), inner);
        }
    }

    fn op(&mut self, op: &Op) {
        if let Op::Gep { dst, .. } = *op {
            self.elements.remove(&dst);
            self.operand(dst);
            return;
        }
        // SSA construction removes a copy to a variable.
        if let Op::Unary { op: UnOp::Copy, dst, .. } = *op {
            self.variable(dst);
        }
        let mut op = op.clone();
        op.map_uses(|value| self.operand(value));
        op.defs_mut().iter_mut().for_each(|def| *def = self.value(*def));
        self.w.push(op);
    }

    /// Emits the loads and the instructions that `vertex` needs, but for a last one that calls a coro.
    fn instructions(&mut self, vertex: Vertex, block: Block) {
        let (coro, data) = (self.coro, &self.plan.flow[vertex]);
        let mut live = coro.live_out(data, &self.plan.live);
        let insts = coro.func.blocks[block].insts.iter().enumerate().rev();
        let needed: SmallVec<[_; 16]> =
            insts.filter(|(_, inst)| coro.step_back(&inst.op, &mut live)).collect();
        self.w.pos = None;
        self.load_all(&live.common(&data.reloads));
        self.w.func.blocks[self.w.block].insts.reserve(needed.len());
        for &(index, inst) in needed[usize::from(coro.call_op(block).is_some())..].iter().rev() {
            self.w.pos = inst.pos;
            self.op(&inst.op);
            if !matches!(inst.op, Op::Gep { .. } | Op::View { .. } | Op::RefCast { .. }) {
                self.origins.copies.push((self.w.block, self.w.next_index() - 1, index as u32));
            }
        }
    }
}
