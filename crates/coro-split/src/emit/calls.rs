//! Calls of coros: the first, and those that continue a suspended callee.

use coro_prepare::{CoroId, PointId};
use hashbrown::HashMap;
use xir_analysis::liveness::Vertex;
use xir_core::{Block, Call, Const, Op, Scalar, Shape, UnOp, Value};

use super::Emitter;
use crate::abi::Callee;
use crate::driver;
use crate::plan::EntryPlan;

type Site<'a> = (PointId, &'a EntryPlan);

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
struct Reentry {
    callee: CoroId,
    args: Vec<Arg>,
    /// The slots that are zeroed.
    zeroed: Vec<Value>,
    /// The items loaded, and those recomputed.
    restored: (Vec<u32>, Vec<(Block, usize)>),
    /// The items stored if it suspends again, and the live bits around the packed ones.
    stored: (Vec<u32>, Vec<u8>),
}

impl<'a> Emitter<'a> {
    /// Emits the call of a coro that ends `block`. Says whether the block is still to be ended.
    pub(super) fn call(&mut self, vertex: Vertex, block: Block) -> bool {
        let Some((callee, call)) = self.coro.site(block) else { return true };
        let data = &self.coro.body.func.blocks[block];
        self.w.pos = data.insts.last().and_then(|inst| inst.pos);
        let named = call.results.iter().map(|&result| self.value(result)).collect();
        let status = self.invoke(self.abi.callee(callee, 0), call, None, named).first().copied();
        let Some((status, point)) = status.zip(self.abi.fusion.exit(self.coro.coro, block)) else {
            return true;
        };
        let returned = match data.term.edges() {
            [] => self.w.refusal(),
            _ => self.edge(vertex, &data.term, 0).to,
        };
        let number = self.coro.points[point].site_number.into();
        let selector = self.coro.selector().map(|slot| (slot, self.w.literal(Scalar::I32, number)));
        let waiting = self.unwind(point, status, &self.plan.stores[vertex], selector);
        self.w.switch(status, waiting, [(0, returned)]);
        false
    }

    /// Calls `callee` for `call`, to continue at `token` if there is one. Returns its status, if it has one, and
    /// its results: the `named` ones, or new values.
    fn invoke(&mut self, callee: Callee, call: &Call, token: Option<Value>, named: Vec<Value>) -> Vec<Value> {
        let (abi, coro) = (self.abi, self.abi.layout.coro(callee.coro));
        let at = token.unwrap_or_else(|| self.w.literal(Scalar::I32, 0));
        let mut args = abi.context_args(callee, self.roles, at);
        for (&arg, &param) in
            call.args.iter().zip(&coro.func.params).filter(|pair| abi.takes(callee, *pair.1))
        {
            let unused = token.is_some() && !coro.is_passed_again(param);
            args.push(match coro.func.values.scalar(param).filter(|_| unused) {
                Some(ty) => self.w.literal(ty, 0),
                None => self.operand(arg),
            });
        }
        let types = abi.results(callee.coro);
        let fresh = types[..types.len() - named.len()].iter().map(|&ty| self.w.func.values.var(ty));
        let results: Vec<_> = fresh.chain(named).collect();
        self.w.push(Op::call(callee.func, args, results.iter().copied()));
        if let Some(tile) = &mut self.tile {
            tile.invalidate_load();
        }
        results
    }

    fn site(&self, point: PointId) -> (CoroId, &'a Call) {
        self.coro.site(self.coro.points[point].block).expect("it is a call")
    }

    fn reentry(&self, (point, entry): Site<'a>) -> Reentry {
        let (callee, _) = self.site(point);
        let arg = |arg| match (self.coro.func.values.constant(arg), self.coro.items.places.get(arg)) {
            (Some(literal), _) => Arg::Literal(literal),
            (_, Some(place)) if place.is_fixed() => Arg::Part(place.root, place.offset, place.shape),
            _ => Arg::Value(arg),
        };
        let args = self.coro.args_passed_again(point).map(arg).collect();
        let restored = (entry.for_callee.loads.iter().collect(), entry.for_callee.insts.clone());
        let packed = self.packed(point, entry.stores.iter().map(|item| self.slot(item)));
        Reentry {
            callee,
            args,
            zeroed: entry.zeroed.clone(),
            restored,
            stored: (entry.stores.iter().collect(), packed),
        }
    }

    /// Continues the callee at whichever of `sites` the coro is suspended at.
    pub(super) fn continue_calls(&mut self, sites: &[Site<'a>]) {
        let (mut numbers, mut groups) = (HashMap::new(), Vec::<Vec<Site<'a>>>::new());
        for &site in sites {
            let group = *numbers.entry(self.reentry(site)).or_insert(groups.len());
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
        let coro = self.coro;
        let (tile, w) = self.frame();
        driver::by_selector(
            w,
            tile,
            coro.selector(),
            targets.into_iter().map(|(point, to)| (coro.points[point].site_number, to)).collect(),
        );
    }

    /// Makes the one call that continues all of `sites`, and goes on after the right one.
    pub(super) fn continue_call(&mut self, sites: &[Site<'a>]) {
        let ((point, entry), token) = (sites[0], driver::token(self.roles));
        let (callee, call) = self.site(point);
        self.w.pos = None;
        self.preloaded.clear();
        for &root in &entry.zeroed {
            let (ptr, byte) = (self.operand(root), self.w.literal(Scalar::I8, 0));
            self.w.push(Op::Splat { ptr, byte });
        }
        self.restore(&entry.for_callee);
        let results = self.invoke(self.abi.resumer(callee), call, Some(token), Vec::new());
        let (waiting, returned) =
            (self.unwind(point, results[0], &entry.stores, None), self.w.func.add_block());
        self.w.switch(results[0], waiting, [(0, returned)]);

        self.w.block = returned;
        let mut targets = vec![(point, returned)];
        if sites.len() > 1 {
            self.preload(sites.iter().map(|site| site.1));
            targets = sites.iter().map(|site| (site.0, self.w.func.add_block())).collect();
            self.select(targets.clone());
        }
        for (&(point, entry), (_, block)) in sites.iter().zip(targets) {
            self.w.block = block;
            for (&result, &a) in self.site(point).1.results.iter().zip(&results[1..]) {
                let dst = self.variable(result);
                self.w.push(Op::Unary { op: UnOp::Copy, dst, a });
            }
            self.enter(entry);
        }
    }
}
