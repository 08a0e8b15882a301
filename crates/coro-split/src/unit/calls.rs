//! Calls of routines: the first, and those that continue a callee which waits.

use frame_layout::inside::{Gate, PointId, RoutineId, Vertex};
use hashbrown::HashMap;
use xir_core::{Block, Call, Const, Op, Scalar, Shape, UnOp, Value};

use super::Emitter;
use crate::abi::Callee;
use crate::driver;

type Site<'a> = (PointId, &'a Gate);

/// An argument that is passed again.
#[derive(PartialEq, Eq, Hash)]
enum Arg {
    Literal(Const),
    Value(Value),
    /// A place without an index.
    Part(Value, u32, Shape),
}

/// All that goes into continuing a callee. The sites that agree in it share that call.
#[derive(PartialEq, Eq, Hash)]
struct Again {
    callee: RoutineId,
    args: Vec<Arg>,
    /// The roots of the pieces that are zeroed.
    zeroed: Vec<Value>,
    /// The items loaded, and those recomputed.
    restored: (Vec<u32>, Vec<Value>),
    /// The items stored if it waits again, and the live bits around the packed ones.
    stored: (Vec<u32>, Vec<u8>),
}

impl<'a> Emitter<'a> {
    /// Emits the call of a routine that ends `block`. Says whether the block is still to be ended.
    pub(super) fn call(&mut self, vertex: Vertex, block: Block) -> bool {
        let Some((callee, call)) = self.routine.site(block) else { return true };
        let data = &self.routine.func.blocks[block];
        self.w.pos = data.insts.last().and_then(|inst| inst.pos);
        let named = call.results.iter().map(|&result| self.value(result)).collect();
        let status = self.invoke(self.abi.callee(callee, 0), call, None, named).first().copied();
        let Some((status, point)) = status.zip(self.abi.mode.exit(self.id, block)) else { return true };
        let returned = match data.term.edges() {
            [] => self.w.refusal(),
            _ => self.edge(vertex, &data.term, 0).to,
        };
        let number = self.routine.site_number(point).into();
        let selector =
            self.homes.selector.map(|slot| (&self.homes.slots[slot], self.w.literal(Scalar::I32, number)));
        let waiting = self.relay(point, status, &self.unit.stores[vertex], selector);
        self.w.switch(status, waiting, [(0, returned)]);
        false
    }

    /// Calls `callee` for `call`, to continue at `token` if there is one. Returns its status, if it has one, and
    /// its results: the `named` ones, or new values.
    fn invoke(&mut self, callee: Callee, call: &Call, token: Option<Value>, named: Vec<Value>) -> Vec<Value> {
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
        let types = abi.results(callee.routine);
        let fresh = types[..types.len() - named.len()].iter().map(|&ty| self.w.func.values.var(ty));
        let results: Vec<_> = fresh.chain(named).collect();
        self.w.push(Op::call(callee.func, args, results.iter().copied()));
        results
    }

    fn site(&self, point: PointId) -> (RoutineId, &'a Call) {
        self.routine.site(self.routine.points[point]).expect("it is a call")
    }

    fn again(&self, (point, gate): Site<'a>) -> Again {
        let ((callee, call), program) = (self.site(point), self.abi.mode.program);
        let arg = |&arg: &Value| match (self.routine.func.values.constant(arg), self.routine.places.get(arg))
        {
            (Some(literal), _) => Arg::Literal(literal),
            (_, Some(place)) if place.steps.is_empty() => Arg::Part(place.root, place.offset, place.shape),
            _ => Arg::Value(arg),
        };
        let args = call.args.iter().zip(&program.routines[callee].func.params);
        let args =
            args.filter(|pair| program.is_passed_again(callee, *pair.1)).map(|pair| arg(pair.0)).collect();

        let restored =
            (gate.early.loads.iter().collect(), gate.early.ops.iter().map(|op| op.defs()[0]).collect());
        let packed = self.packed(point, gate.stores.iter().map(|item| self.slot(item)));
        Again {
            callee,
            args,
            zeroed: gate.zeroed.clone(),
            restored,
            stored: (gate.stores.iter().collect(), packed),
        }
    }

    /// Continues the callee at whichever of `sites` the routine waits at.
    pub(super) fn continue_calls(&mut self, sites: &[Site<'a>]) {
        let (mut numbers, mut groups) = (HashMap::new(), Vec::<Vec<Site<'a>>>::new());
        for &site in sites {
            let group = *numbers.entry(self.again(site)).or_insert(groups.len());
            groups.resize(numbers.len(), Vec::new());
            groups[group].push(site);
        }
        let blocks: Vec<_> = groups.iter().map(|_| self.w.func.add_block()).collect();
        let targets = groups
            .iter()
            .zip(&blocks)
            .flat_map(|(group, &block)| group.iter().map(move |site| (site.0, block)));
        self.select(targets.collect());
        for (group, block) in groups.iter().zip(blocks) {
            self.w.block = block;
            self.continue_call(group);
        }
    }

    fn select(&mut self, targets: Vec<(PointId, Block)>) {
        let (homes, routine) = (self.homes, self.routine);
        let (tile, w) = self.frame();
        driver::by_selector(
            w,
            tile,
            homes,
            targets.into_iter().map(|(point, to)| (routine.site_number(point), to)).collect(),
        );
    }

    /// Makes the one call that continues all of `sites`, and goes on after the right one.
    pub(super) fn continue_call(&mut self, sites: &[Site<'a>]) {
        let ((point, gate), token) = (sites[0], driver::token(self.roles));
        let (callee, call) = self.site(point);
        self.w.pos = None;
        self.fetched.clear();
        for &root in &gate.zeroed {
            let (ptr, byte) = (self.operand(root), self.w.literal(Scalar::I8, 0));
            self.w.push(Op::Splat { ptr, byte });
        }
        self.restore(&gate.early);
        let results = self.invoke(self.abi.resumer(callee), call, Some(token), Vec::new());
        let (waiting, returned) =
            (self.relay(point, results[0], &gate.stores, None), self.w.func.add_block());
        self.w.switch(results[0], waiting, [(0, returned)]);

        self.w.block = returned;
        let mut targets = vec![(point, returned)];
        if sites.len() > 1 {
            self.fetch(sites.iter().map(|site| site.1));
            targets = sites.iter().map(|site| (site.0, self.w.func.add_block())).collect();
            self.select(targets.clone());
        }
        for (&(point, gate), (_, block)) in sites.iter().zip(targets) {
            self.w.block = block;
            for (&result, &a) in self.site(point).1.results.iter().zip(&results[1..]) {
                let dst = self.variable(result);
                self.w.push(Op::Unary { op: UnOp::Copy, dst, a });
            }
            self.gate(gate);
        }
    }
}
