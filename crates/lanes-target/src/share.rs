//! Cross-jumping of calls: where several arms of a branch begin by calling one function, they share one call.
//!
//! Under masks each arm runs in turn, so each copy of an inlined callee would run for only some of the lanes. A
//! continuation in a shared `coro` has this form, with an arm for each place that the `coro` is called from.
//!
//! ```text
//! a: …; %x = call @f(%p, 1); rest        a: …; jump m(0, 1)        m(%arm, %n): %r = call @f(%p, %n)
//! b: …; %y = call @f(%p, 2); rest        b: …; jump m(1, 2)           switch %arm, a2(%r) [1: b2(%r)]
//! ```

use std::collections::BTreeMap;

use xir_core::cfg::Cfg;
use xir_core::entity::SecondaryMap;
use xir_core::{Block, Edge, Func, Function, Inst, Module, Op, Scalar, Switch, Term, Value};

/// A callee with fewer instructions and no call costs less to repeat than choosing its arguments and its arm does.
const SMALL: usize = 10;

/// An arm, and the position of its call.
type Site = (Block, usize);

/// `module`, in which each call that `is_inlined` has been shared where it can be.
pub(crate) fn share_calls(module: &Module, is_inlined: impl Fn(Func) -> bool) -> Module {
    let is_large =
        |func: &Function| func.inst_count() >= SMALL || func.ops().any(|op| op.as_call().is_some());
    let gains: SecondaryMap<_, _> =
        module.funcs.iter().map(|(id, func)| (id, is_inlined(id) && is_large(func))).collect();
    let mut shared = module.clone();
    shared.funcs.values_mut().filter(|func| !func.blocks.is_empty()).for_each(|func| share_in(func, &gains));
    shared
}

fn share_in(func: &mut Function, gains: &SecondaryMap<Func, bool>) {
    let (cfg, mut uses) = (Cfg::of(func), SecondaryMap::<Value, usize>::new());
    func.blocks.values().for_each(|block| block.each_use(|value| uses[value] += 1));
    let own_arms = |&block: &Block| -> Vec<_> {
        cfg.succs(block).iter().copied().filter(|&arm| cfg.preds(arm).len() == 1).collect()
    };
    let mut branches: Vec<_> = cfg.rpo().iter().map(own_arms).filter(|arms| arms.len() > 1).collect();
    while let Some(arms) = branches.pop() {
        // A `ref` or a `buf` cannot be chosen at run time.
        let mut groups = BTreeMap::<_, Vec<Site>>::new();
        for arm in arms {
            if let Some((at, Op::Call(call))) = first_call(func, arm, gains, &uses) {
                let fixed = call.args.iter().copied().filter(|&arg| func.values.scalar(arg).is_none());
                groups.entry((call.callee, fixed.collect::<Vec<_>>())).or_default().push((arm, at));
            }
        }
        branches.extend(groups.values().filter(|sites| sites.len() > 1).map(|sites| join(func, sites)));
    }
}

/// The first call in `arm` that gains, unless what comes after it uses a value that the arm defines before it.
fn first_call<'f>(
    func: &'f Function,
    arm: Block,
    gains: &SecondaryMap<Func, bool>,
    uses: &SecondaryMap<Value, usize>,
) -> Option<(usize, &'f Op)> {
    let data = &func.blocks[arm];
    let at = data.insts.iter().position(|inst| matches!(&inst.op, Op::Call(call) if gains[call.callee]))?;
    let defined = data.params.iter().chain(data.insts[..at].iter().flat_map(|inst| inst.op.defs()));
    let mut left: BTreeMap<_, _> = defined.map(|&value| (value, uses[value])).collect();
    for inst in &data.insts[..=at] {
        inst.op.each_use(|value| left.get_mut(&value).into_iter().for_each(|count| *count -= 1));
    }
    left.values().all(|&count| count == 0).then_some((at, &data.insts[at].op))
}

/// Makes the calls at `sites` one, and gives the blocks that hold what followed each.
fn join(func: &mut Function, sites: &[Site]) -> Vec<Block> {
    let (shared, mut calls, mut rests) = (func.add_block(), Vec::new(), Vec::new());
    for &(arm, at) in sites {
        let (rest, data) = (func.add_block(), &mut func.blocks[arm]);
        let (insts, term) = (data.insts.split_off(at + 1), data.term.clone());
        let Some(Inst { op: Op::Call(call), .. }) = data.insts.pop() else {
            unreachable!("a site is a call")
        };
        let (term_pos, moved) = (data.term_pos, &mut func.blocks[rest]);
        (moved.params, moved.insts, moved.term, moved.term_pos) =
            (call.results.to_vec(), insts, term, term_pos);
        calls.push(call);
        rests.push(rest);
    }

    let values = &mut func.values;
    let (number, mut args) = (values.var(Scalar::I32), calls[0].args.to_vec());
    let same = |a, b| a == b || values.constant(a).is_some() && values.constant(a) == values.constant(b);
    let chosen: Vec<_> =
        (0..args.len()).filter(|&at| calls.iter().any(|call| !same(call.args[at], args[at]))).collect();
    chosen.iter().for_each(|&at| args[at] = values.var(values.ty(args[at])));
    for ((&(arm, _), call), case) in sites.iter().zip(&calls).zip(0_i32..) {
        let passed = [values.literal(case)].into_iter().chain(chosen.iter().map(|&at| call.args[at]));
        func.blocks[arm].term = Term::Jump(Edge::new(shared, passed.collect::<Vec<_>>()));
    }

    // A call may leave its results unnamed.
    let named = calls.iter().map(|call| &call.results).max_by_key(|results| results.len());
    let results: Vec<_> = named.into_iter().flatten().map(|&result| values.var(values.ty(result))).collect();
    let back = |at: usize| Edge::new(rests[at], results[..calls[at].results.len()].to_vec());
    let data = &mut func.blocks[shared];
    data.params = [number].into_iter().chain(chosen.iter().map(|&at| args[at])).collect();
    data.term = Term::Switch(Switch::new(number, back(0), (1..rests.len()).map(|at| (at as u64, back(at)))));
    data.insts.push(Op::call(calls[0].callee, args, results).into());
    rests
}
