//! Leaving for the host and coming back.
//!
//! A suspension stores its routine's state and returns the token; each caller in turn stores its own and hands
//! the token on. Continuing goes the other way: each caller makes its call again, with the token, and loads its
//! own state only once that call has returned.

use frame_layout::inside::{Atom, Entry, Gate, Item, Known, PointId, Restore, Set, Slot, Vertex};
use xir_core::{Block, Call, CmpOp, Edge, Op, Scalar, Suspend, Term, UnOp, Value};

use super::Emitter;
use crate::abi::Callee;
use crate::driver;
use crate::tile::Tile;
use crate::writer::Writer;

impl<'a> Emitter<'a> {
    fn frame(&mut self) -> (&mut Tile<'a>, &mut Writer) {
        (self.tile.as_mut().expect("a routine that waits has the tile"), &mut self.w)
    }

    fn slot(&self, item: u32) -> &'a Slot {
        &self.homes.slots[self.homes.slot(item).expect("what is stored has a slot")]
    }

    pub(super) fn gate(&mut self, gate: &Gate) {
        if let Entry::At(point) = gate.entry {
            for item in gate.start.iter().flat_map(|&start| self.unit.needed[start].iter()) {
                if let Item::Value(value) = self.routine.item(item) {
                    self.variable(value);
                }
            }
            if !self.call_again(gate, point) {
                return;
            }
            self.restore(&gate.late);
        }
        gate.start.into_iter().for_each(|start| self.enter(start));
    }

    /// If `point` is a call, continues the callee. Says whether the current block is where to go on.
    fn call_again(&mut self, gate: &Gate, point: PointId) -> bool {
        let Some((callee, call)) = self.routine.site(self.routine.points[point]) else { return true };
        self.restore(&gate.early);
        call.results.iter().for_each(|&result| _ = self.variable(result));
        let Some(status) = self.invoke(self.abi.resumer(callee), call, Some(driver::token(self.roles)))
        else {
            return true;
        };
        let direct = gate.late.loads.is_empty() && gate.late.ops.is_empty();
        let returned = match gate.start {
            Some(start) if direct => self.block_of(start),
            Some(_) => self.w.func.add_block(),
            None => self.w.refusal(),
        };
        self.unless_waiting(status, returned, point, &gate.stores, None);
        self.w.block = returned;
        gate.start.is_some() && !direct
    }

    /// Emits the call of a routine that ends `block`. Says whether the block is still to be ended.
    pub(super) fn call(&mut self, vertex: Vertex, block: Block) -> bool {
        let Some((callee, call)) = self.routine.site(block) else { return true };
        let data = &self.routine.func.blocks[block];
        self.w.pos = data.insts.last().and_then(|inst| inst.pos);
        let status = self.invoke(self.abi.callee(callee, 0), call, None);
        let Some((status, point)) = status.zip(self.abi.mode.exit(self.id, block)) else { return true };
        let returned = match data.term.edges() {
            [] => self.w.refusal(),
            _ => self.edge(vertex, &data.term, 0).to,
        };
        let selector = self.homes.selector.map(|selector| {
            (&self.homes.slots[selector], self.w.literal(Scalar::I32, self.routine.site_number(point).into()))
        });
        self.unless_waiting(status, returned, point, &self.unit.stores[vertex], selector);
        false
    }

    /// Calls `callee` for `call`, to continue at `token` if there is one. Returns its status, if it has one.
    fn invoke(&mut self, callee: Callee, call: &Call, token: Option<Value>) -> Option<Value> {
        let (abi, program) = (self.abi, self.abi.mode.program);
        let source = &program.routines[callee.routine].func;
        let at = token.unwrap_or_else(|| self.w.literal(Scalar::I32, 0));
        let mut args = abi.context_args(callee, self.roles, at);
        for (&arg, &param) in call.args.iter().zip(&source.params).filter(|pair| abi.takes(callee, *pair.1)) {
            let unused = token.is_some() && !program.is_passed_again(callee.routine, param);
            args.push(match source.values.scalar(param).filter(|_| unused) {
                Some(ty) => self.w.literal(ty, 0),
                None => self.operand(arg),
            });
        }
        let status = abi.mode.waits(callee.routine).then(|| self.w.func.values.var(Scalar::I32));
        let result = |(at, &ty)| match call.results.get(at) {
            Some(&result) => self.value(result),
            None => self.w.func.values.var(ty),
        };
        let results: Vec<_> =
            status.into_iter().chain(source.results.iter().enumerate().map(result)).collect();
        self.w.push(Op::call(callee.func, args, results));
        status
    }

    /// Goes to `returned` if `status` is 0. Otherwise stores `items` and hands the status on.
    fn unless_waiting(
        &mut self,
        status: Value,
        returned: Block,
        point: PointId,
        items: &Set,
        selector: Option<(&'a Slot, Value)>,
    ) {
        let here = self.w.block;
        let waiting = if items.is_empty() && selector.is_none() {
            Edge::new(self.relay(), [status])
        } else {
            self.w.block = self.w.func.add_block();
            let mut values = self.collect(items, |value| value);
            values.extend(selector);
            self.store(point, values);
            self.w.ret([status]);
            self.w.block.into()
        };
        self.w.block = here;
        self.w.switch(status, waiting, [(0, returned)]);
    }

    fn relay(&mut self) -> Block {
        *self.relay.get_or_insert_with(|| {
            let status = self.w.func.values.var(Scalar::I32);
            self.w.block = self.w.func.add_block();
            self.w.func.blocks[self.w.block].params.push(status);
            self.w.ret([status]);
            self.w.block
        })
    }

    pub(super) fn suspend(&mut self, vertex: Vertex, point: PointId, suspend: &Suspend) {
        let (routine, token_slot) = (self.routine, &self.abi.mode.frame.token);
        let woken = &routine.func.blocks[suspend.resume.to];
        let passed = |value| woken.params.binary_search(&value).map_or(value, |at| suspend.resume.args[at]);
        let mut values = self.collect(&self.unit.stores[vertex], passed);

        let number = self.abi.mode.program.numbers.token(suspend.token);
        let token = self.w.literal(Scalar::I32, number.into());
        // If only the host can make this token the owner, the frame holds it already.
        let transferred = woken.term.edges().iter().any(|edge| routine.info[edge.to].transferred);
        let unchanged = self.unit.owners[vertex] == Known::Is(number) && !transferred;
        if !unchanged || values.iter().any(|(slot, _)| slot.offset() == token_slot.offset()) {
            values.push((token_slot, token));
        }
        self.store(point, values);
        self.w.ret([token]);
    }

    /// Each of `items` that is a scalar, with its slot. The others are copied to theirs at once.
    fn collect(&mut self, items: &Set, source: impl Fn(Value) -> Value) -> Vec<(&'a Slot, Value)> {
        let mut values = Vec::new();
        for item in items.iter() {
            let value = match self.routine.item(item) {
                Item::Value(value) => self.value(source(value)),
                Item::Atom(atom) => match (self.atom(atom), atom.scalar) {
                    (ptr, Some(ty)) => self.w.load(ty, ptr),
                    (src, None) => {
                        let ptr = self.bytes(item, atom);
                        self.w.push(Op::Assign { ptr, src });
                        continue;
                    }
                },
            };
            values.push((self.slot(item), value));
        }
        values
    }

    fn store(&mut self, point: PointId, values: Vec<(&Slot, Value)>) {
        let (mode, id) = (self.abi.mode, self.id);
        let (tile, w) = self.frame();
        tile.store(w, values, || mode.frame.live_bits(mode.program, id, point));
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

    fn load(&mut self, item: u32, ty: Scalar) -> Value {
        let slot = self.slot(item);
        let (tile, w) = self.frame();
        tile.load(w, slot, ty)
    }

    fn restore(&mut self, restore: &Restore) {
        let mut items: Vec<_> = restore.loads.iter().collect();
        items.sort_unstable_by_key(|&item| self.slot(item).range.start);
        for item in items {
            match self.routine.item(item) {
                Item::Value(value) => {
                    let dst = self.variable(value);
                    let a = self.load(item, self.w.scalar(dst));
                    self.w.push(Op::Unary { op: UnOp::Copy, dst, a });
                    self.check_index(value, self.slot(item).width());
                }
                Item::Atom(atom) => {
                    let ptr = self.atom(atom);
                    let op = match atom.scalar {
                        Some(ty) => Op::Store { ptr, value: self.load(item, ty) },
                        None => Op::Assign { ptr, src: self.bytes(item, atom) },
                    };
                    self.w.push(op);
                }
            }
        }
        for op in &restore.ops {
            self.variable(op.defs()[0]);
            self.op(op);
            self.check_index(op.defs()[0], u64::BITS);
        }
    }

    /// If `value` is an index whose `bits` can be out of range, traps `frame` when they are.
    fn check_index(&mut self, value: Value, bits: u32) {
        let len = u64::from(self.routine.bounds[value]);
        if len != 0 && u128::from(len) < 1 << bits {
            let index = self.value(value);
            let (valid, rest, refusal) =
                (self.w.compare(CmpOp::Ult, index, len), self.w.func.add_block(), self.w.refusal());
            self.w.end(Term::Br(valid, [rest.into(), refusal.into()]));
            self.w.block = rest;
        }
    }
}
