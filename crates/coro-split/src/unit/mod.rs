//! Emits a unit as one function.
//!
//! A suspension stores its routine's state and returns the token; each caller in turn stores its own and hands
//! the token on. Continuing goes the other way: each caller makes its call again, with the token, and loads its
//! own state only once that call has returned.

mod allocas;
mod calls;
mod control;
mod restore;
mod save;

use frame_layout::inside::{Atom, Body, Entry, Homes, Restore, Routine, RoutineId, Slot, Unit, Vertex};
use xir_core::entity::SecondaryMap;
use xir_core::{Block, Function, Op, Scalar, Shape, Shapes, Type, UnOp, Value};

use crate::Error;
use crate::abi::{Abi, Roles};
use crate::driver;
use crate::tile::Tile;
use crate::writer::Writer;

/// The functions of routine `id`, in the order of their ids.
pub(crate) fn emit(abi: &Abi<'_>, id: RoutineId) -> Result<Vec<(Function, Roles)>, Error> {
    let mut copies = SecondaryMap::new();
    let unit = |at| Emitter::new(abi, id, at, &mut copies).run();
    let mut funcs = (0..abi.units[id].len()).map(unit).collect::<Result<Vec<_>, _>>()?;
    funcs.extend(abi.has_dispatcher(id).then(|| driver::dispatcher(abi, id)));
    Ok(funcs)
}

/// What a value of the routine has become. The table is shared by the routine's units, so that each costs only
/// its own size; an entry counts for the unit that made it.
#[derive(Clone, Copy, Default)]
struct Copied {
    unit: usize,
    value: Option<Value>,
    /// For an index: the element that it selects, and the block that has that reference.
    element: Option<(Block, Value)>,
}

struct Emitter<'a> {
    abi: &'a Abi<'a>,
    id: RoutineId,
    at: usize,
    body: Body<'a>,
    routine: &'a Routine,
    homes: &'a Homes,
    shapes: &'a Shapes,
    unit: &'a Unit,
    w: Writer,
    roles: Roles,
    tile: Option<Tile<'a>>,
    copies: &'a mut SecondaryMap<Value, Copied>,
    /// The values that have several definitions, or none on some path.
    variables: Vec<Value>,
    /// The pieces on the stack, still without an `alloca`.
    locals: Vec<Value>,
    blocks: SecondaryMap<Vertex, Option<Block>>,
    /// How many ways lead to each vertex.
    arrivals: SecondaryMap<Vertex, u32>,
    pending: Vec<(Vertex, Block)>,
    /// The exits that can share their stores.
    exits: save::Exits,
    /// The slots that were loaded once for several entries.
    fetched: restore::Fetched,
}

impl<'a> Emitter<'a> {
    fn new(abi: &'a Abi<'a>, id: RoutineId, at: usize, copies: &'a mut SecondaryMap<Value, Copied>) -> Self {
        let (program, unit) = (abi.mode.program, &abi.units[id][at]);
        let routine = &program.routines[id];
        let suffix = match (&unit.gates[..], unit.gates[0].entry) {
            ([_], Entry::Fresh) => "entry".to_owned(),
            ([_], Entry::At(point)) => match routine.suspend(point) {
                Some(suspend) => format!("at.{}", program.module.tokens[suspend.token]),
                None => format!("call.{}", routine.site_number(point)),
            },
            _ => "shared".to_owned(),
        };
        let (w, roles) = abi.declare(abi.callee(id, at), &suffix);
        let mut arrivals = SecondaryMap::new();
        let links = unit.flow.values().flat_map(|vertex| &vertex.links).map(|link| link.to);
        links.chain(unit.gates.iter().filter_map(|gate| gate.start)).for_each(|to| arrivals[to] += 1);
        Self {
            abi,
            id,
            at,
            body: program.body(id),
            routine,
            homes: &abi.mode.frame.homes[id],
            shapes: &program.module.shapes,
            unit,
            w,
            roles,
            tile: abi.tile(roles),
            copies,
            variables: Vec::new(),
            locals: Vec::new(),
            blocks: SecondaryMap::new(),
            arrivals,
            pending: Vec::new(),
            exits: save::Exits::default(),
            fetched: restore::Fetched::new(),
        }
    }

    fn run(mut self) -> Result<(Function, Roles), Error> {
        let (abi, this) = (self.abi, self.abi.callee(self.id, self.at));
        for &param in self.routine.func.params.iter().filter(|&&param| abi.takes(this, param)) {
            let param = self.value(param);
            self.w.func.params.push(param);
        }
        if self.id == RoutineId::ROOT && abi.is_owned(self.id) {
            let owner = self.w.define(Type::Ref(Scalar::I32.into()), |dst| Op::Alloca { dst });
            self.w.func.values.names.set(owner, "owner");
            self.roles.token.into_iter().for_each(|token| self.w.store(owner, token));
            self.roles.owner = Some(owner);
        }
        self.count_exits();
        self.gates();
        self.fetched.clear();
        while let Some((vertex, block)) = self.pending.pop() {
            self.w.block = block;
            self.vertex(vertex);
        }
        let mut func = self.w.func;
        allocas::place(&mut func, &self.locals);
        xir_core::ssa::construct(&mut func, &self.variables)
            .map_err(|error| Error::Internal(error.to_string()))?;
        Ok((func, self.roles))
    }

    fn frame(&mut self) -> (&mut Tile<'a>, &mut Writer) {
        (self.tile.as_mut().expect("a routine that waits has the tile"), &mut self.w)
    }

    fn slot(&self, item: u32) -> &'a Slot {
        &self.homes.slots[self.homes.slot(item).expect("what is stored has a slot")]
    }

    /// `atom` on the stack.
    fn atom(&mut self, atom: &Atom) -> Value {
        let shape = atom.scalar.map_or_else(|| self.abi.bytes[&(atom.range.len() as u32)], Into::into);
        self.part(self.routine.pieces[atom.piece].root, atom.range.start, shape)
    }

    /// `atom` in the frame, if it is not a scalar.
    fn bytes(&mut self, item: u32, atom: &Atom) -> Value {
        let (offset, shape) = (self.slot(item).offset(), self.abi.bytes[&(atom.range.len() as u32)]);
        let (tile, w) = self.frame();
        tile.at(w, offset, shape)
    }

    fn copied(&mut self, value: Value) -> &mut Copied {
        let copied = &mut self.copies[value];
        if copied.unit != self.at {
            *copied = Copied { unit: self.at, ..Copied::default() };
        }
        copied
    }

    fn value(&mut self, value: Value) -> Value {
        self.copied(value).value.unwrap_or_else(|| {
            let copy = self.w.func.values.import(&self.routine.func.values, value);
            self.locals.extend(self.routine.piece(value).map(|_| copy));
            *self.copied(value).value.insert(copy)
        })
    }

    /// `value`, which from now on may be assigned anywhere.
    fn variable(&mut self, value: Value) -> Value {
        let variable = self.value(value);
        self.variables.push(variable);
        variable
    }

    /// The `shape` at `offset` in `root`.
    fn part(&mut self, root: Value, offset: u32, shape: Shape) -> Value {
        let slot = self.routine.piece(root).and_then(|piece| self.homes.in_place[piece].expand());
        if let Some((slot, tile)) = slot.zip(self.tile.as_mut()) {
            return tile.at(&mut self.w, self.homes.slots[slot].offset() + offset, shape);
        }
        let base = self.value(root);
        self.w.view(base, offset, shape)
    }

    /// `value` as an operand. A reference is built again from its root.
    fn operand(&mut self, value: Value) -> Value {
        let Some(place) = self.routine.places.get(value) else { return self.value(value) };
        let (here, mut inner) = (self.w.block, None);
        let enter = |this: &mut Self, inner: Option<Value>, offset, shape| match inner {
            Some(base) => this.w.view(base, offset, shape),
            None => this.part(place.root, offset, shape),
        };
        for step in &place.steps {
            let made = self.copied(step.index).element.filter(|made| made.0 == here);
            let element = made.map(|made| made.1).unwrap_or_else(|| {
                let (base, index) = (enter(self, inner, step.offset, step.array), self.value(step.index));
                let element = self.shapes.data(step.array).parts()[0];
                self.w.define(Type::Ref(element), |dst| Op::Gep { dst, base, index })
            });
            self.copied(step.index).element = Some((here, element));
            inner = Some(element);
        }
        enter(self, inner, place.offset, place.shape)
    }

    fn op(&mut self, op: &Op) {
        if let Op::Gep { dst, index, .. } = *op {
            self.copied(index).element = None;
            self.operand(dst);
            return;
        }
        let mut op = op.clone();
        if let Op::Binary { dst, a, .. } = op
            && self.routine.bounds[dst] != 0
        {
            self.variable(dst);
            op = Op::Unary { op: UnOp::Copy, dst, a };
        }
        op.map_uses(|value| self.operand(value));
        op.defs_mut().iter_mut().for_each(|def| *def = self.value(*def));
        self.w.push(op);
    }

    /// Emits the instructions of `block` that `vertex` needs, but for a last one that calls a routine.
    fn instructions(&mut self, vertex: Vertex, block: Block) {
        let insts = &self.routine.func.blocks[block].insts;
        let mut live = self.body.live_out(&self.unit.flow[vertex], &self.unit.needed);
        let needed: Vec<_> =
            insts.iter().rev().filter(|inst| self.body.step_back(&inst.op, &mut live)).collect();
        live.intersect(&self.unit.flow[vertex].reloads);
        self.w.pos = None;
        self.restore(&Restore { loads: live, ops: Vec::new() });
        for inst in needed[usize::from(self.routine.info[block].callee.is_some())..].iter().rev() {
            self.w.pos = inst.pos;
            self.op(&inst.op);
        }
    }
}
