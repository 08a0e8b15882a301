//! On Boolean programs the analysis is exact: it finds just what a search of all concrete states does.

use std::collections::{BTreeMap, BTreeSet};

use coro_analysis::{Exit, Options, Owner, analyze};
use proptest::prelude::*;
use xir_core::entity::SecondaryMap;
use xir_core::{Block, Function, Op, Scalar::Bool, Term, Token, Value};

use xir_gen::property::for_all;

/// The values, and the contents of slots by their `alloca`.
type Env = BTreeMap<Value, u64>;

#[derive(Debug, Default, PartialEq)]
struct Relation {
    /// With whether it suspends.
    transitions: BTreeSet<(Owner, Token, bool)>,
    arms: BTreeSet<(Owner, Block, u32)>,
}

/// What each block or its successors may read before defining it. Forgetting the rest keeps the search small.
fn live_in(func: &Function) -> SecondaryMap<Block, BTreeSet<Value>> {
    let mut live = SecondaryMap::<Block, BTreeSet<Value>>::new();
    loop {
        let mut changed = false;
        for (block, data) in func.blocks.iter().rev() {
            let mut set = BTreeSet::new();
            for edge in data.term.edges() {
                set.extend(live[edge.to].iter().filter(|value| !func.blocks[edge.to].params.contains(value)));
            }
            data.each_use(|value| set.extend([value]));
            set.retain(|value| !data.insts.iter().any(|inst| inst.op.defs().contains(value)));
            changed |= std::mem::replace(&mut live[block], set) != live[block];
        }
        if !changed {
            return live;
        }
    }
}

/// Each of `envs` with either truth value at `key`.
fn fork(envs: Vec<Env>, key: Value) -> Vec<Env> {
    envs.into_iter()
        .flat_map(|env| [0, 1].map(|bit| env.clone().into_iter().chain([(key, bit)]).collect()))
        .collect()
}

fn search(func: &Function) -> Relation {
    let read =
        |env: &Env, value| func.values.constant(value).map_or_else(|| env[&value], |literal| literal.bits());
    let (live, mut relation, mut seen) = (live_in(func), Relation::default(), BTreeSet::new());
    let starts = func.params[1..].iter().copied().fold(vec![Env::new()], fork);
    let mut stack: Vec<_> = starts.into_iter().map(|env| (Owner::Entry, Block::ENTRY, env)).collect();
    while let Some((owner, block, mut env)) = stack.pop() {
        env.retain(|value, _| live[block].contains(value));
        if !seen.insert((owner, block, env.clone())) {
            continue;
        }
        let (data, mut envs) = (&func.blocks[block], vec![env]);
        for inst in &data.insts {
            if let Op::Get { dst, .. } = inst.op {
                envs = fork(envs, dst);
                continue;
            }
            for env in &mut envs {
                let (key, bit) = match inst.op {
                    Op::Unary { op, dst, a } => (dst, op.eval(Bool, read(env, a))),
                    Op::Binary { op, dst, a, b } => (dst, op.eval(Bool, read(env, a), read(env, b)).unwrap()),
                    Op::Compare { op, dst, a, b } => (dst, op.eval(Bool, read(env, a), read(env, b)).into()),
                    Op::Select { dst, cond, a, b } => {
                        (dst, read(env, if read(env, cond) == 1 { a } else { b }))
                    }
                    Op::Alloca { dst } => (dst, 0),
                    Op::Load { dst, ptr } => (dst, env[&ptr]),
                    Op::Store { ptr, value } => (ptr, read(env, value)),
                    ref other => panic!("{other:?} in a Boolean program"),
                };
                env.insert(key, bit);
            }
        }
        let suspends = matches!(data.term, Term::Suspend(_));
        if let Term::Suspend(suspend) = &data.term {
            let bindings = suspend.extensions.iter().flat_map(|ext| &ext.bindings);
            envs = bindings.filter(|bound| bound.access.writes()).map(|bound| bound.value).fold(envs, fork);
        }
        for env in envs {
            let arm = if let Term::Br(cond, _) = data.term { 1 - read(&env, cond) } else { 0 };
            let Some(edge) = data.term.edges().get(arm as usize) else { continue };
            let (target, mut next) = (&func.blocks[edge.to], env.clone());
            next.extend(target.params.iter().zip(&edge.args).map(|(&param, &arg)| (param, read(&env, arg))));
            relation.arms.extend((!suspends).then_some((owner, block, arm as u32)));
            if let Some(token) = target.resume.filter(|&token| suspends || owner != Owner::Token(token)) {
                relation.transitions.insert((owner, token, suspends));
            }
            stack.push((target.resume.map_or(owner, Owner::Token), edge.to, next));
        }
    }
    relation
}

#[test]
fn the_relation_and_the_arms_equal_those_of_exhaustive_search() {
    let mut gains = 0;
    for_all(1500, (0..1u64 << 20, (0..=36usize).prop_map(|blocks| blocks.clamp(2, 18))), |(seed, blocks)| {
        let module = xir_gen::boolean_of_size(seed, blocks);
        let root = module.func("main").unwrap();
        let certificate = analyze(&module, root, &Options::default()).unwrap();
        assert!(!certificate.widened());
        let (graph, mut found) = (certificate.graph(), Relation::default());
        for way in certificate.transitions() {
            let kinds = [way.suspends.then_some(true), way.transfers.then_some(false)];
            found
                .transitions
                .extend(kinds.into_iter().flatten().map(|suspends| (way.from, way.to, suspends)));
        }
        for owner in certificate.owners() {
            for node in certificate.scope(owner).into_iter().filter(|&node| graph.exit(node) == Exit::Branch)
            {
                found
                    .arms
                    .extend(graph.arms(node).iter().map(|arm| (owner, graph.segment(node).block, arm.index)));
            }
        }
        assert_eq!(found, search(&module.funcs[root]), "{}", module);
        let gained = coro_analysis::path_insensitive(&module, root).unwrap() != certificate.transitions();
        gains += usize::from(gained);
    });
    assert!(gains > 400, "{gains:?}");
}
