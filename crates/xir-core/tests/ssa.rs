//! SSA construction, against execution and against the textbook definition.

use std::collections::{BTreeSet, HashMap};

use proptest::prelude::{ProptestConfig, proptest};
use proptest::test_runner::RngSeed;
use xir_core::cfg::{Cfg, Dominators};
use xir_core::entity::EntityRef;
use xir_core::{BinOp, Block, FuncKind, Function, Module, Op, Scalar, Switch, Term, Type, UnOp, Value, ssa};

fn function(blocks: usize, variables: usize) -> (Function, Vec<Value>) {
    let mut f = Function::new("f", FuncKind::Fn, &[Scalar::I64.into()], &[]);
    (0..blocks).for_each(|_| _ = f.add_block());
    let variables = (0..variables).map(|_| f.values.var(Scalar::I64)).collect();
    (f, variables)
}

fn branch(f: &mut Function, from: usize, to: &[usize]) {
    let edge = |&to: &usize| Block::new(to).into();
    let switch = Switch::new(f.params[0], edge(&to[0]), (1..).zip(to[1..].iter().map(edge)));
    f.blocks[Block::new(from)].term = Term::Switch(switch);
}

/// `dst = a + step`
fn add(f: &mut Function, block: usize, dst: Value, a: Value, step: i64) {
    let b = f.values.literal(step);
    f.blocks[Block::new(block)].insts.push(Op::Binary { op: BinOp::Add, dst, a, b }.into());
}

fn param_count(f: &Function) -> usize {
    f.blocks.values().map(|block| block.params.len()).sum()
}

fn verify(f: Function) {
    let mut module = Module::default();
    module.funcs.push(f);
    module.verify().unwrap();
}

fn random(blocks: usize, rng: &mut fastrand::Rng) -> (Function, Vec<Value>) {
    let (mut f, variables) = function(blocks, 4);
    for block in 0..blocks {
        for _ in 0..rng.usize(..3) {
            let (dst, a) = (variables[rng.usize(..4)], variables[rng.usize(..4)]);
            match rng.u8(..4) {
                0 => f.blocks[Block::new(block)].insts.push(Op::Unary { op: UnOp::Copy, dst, a }.into()),
                1 => {
                    let param = f.params[0];
                    add(&mut f, block, dst, param, rng.i64(..));
                }
                _ => add(&mut f, block, dst, a, rng.i64(..)),
            }
        }
        let near = (block + 1).min(blocks - 1);
        let to: Vec<_> =
            (0..rng.usize(1..3)).map(|_| if rng.bool() { near } else { rng.usize(1..blocks) }).collect();
        if rng.u8(..8) != 0 {
            branch(&mut f, block, &to);
        }
    }
    (f, variables)
}

/// The sums computed along a path that `seed` picks.
fn run(f: &Function, seed: u64) -> Vec<u64> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let (mut values, mut sums, mut block) = (HashMap::new(), Vec::new(), Block::ENTRY);
    let get = |values: &HashMap<Value, u64>, value| {
        f.values.constant(value).map(|literal| literal.bits()).or(values.get(&value).copied()).unwrap_or(0)
    };
    for _ in 0..40 {
        for inst in &f.blocks[block].insts {
            let result = match inst.op {
                Op::Unary { a, .. } => get(&values, a),
                Op::Binary { a, b, .. } => *sums.push_mut(get(&values, a).wrapping_add(get(&values, b))),
                _ => unreachable!(),
            };
            values.insert(inst.op.defs()[0], result);
        }
        let Some(edge) = rng.choice(f.blocks[block].term.edges()) else { break };
        let args: Vec<_> = edge.args.iter().map(|&arg| get(&values, arg)).collect();
        block = edge.to;
        values.extend(f.blocks[block].params.iter().copied().zip(args));
    }
    sums
}

/// The blocks of the iterated dominance frontier where `variable` is live.
fn textbook(f: &Function, variable: Value) -> BTreeSet<Block> {
    let cfg = Cfg::of(f);
    let dominators = Dominators::new(&cfg);
    let defines = |block: Block| f.blocks[block].insts.iter().any(|inst| inst.op.defs() == [variable]);
    let (mut joins, mut live) = (BTreeSet::new(), BTreeSet::new());
    for &block in cfg.rpo().iter().cycle().take(cfg.rpo().len().pow(2)) {
        let in_frontier = |site: Block| {
            cfg.preds(block).iter().any(|&pred| dominators.dominates(site, pred))
                && (site == block || !dominators.dominates(site, block))
        };
        if cfg.rpo().iter().any(|&site| (defines(site) || joins.contains(&site)) && in_frontier(site)) {
            joins.insert(block);
        }
        let mut needed = cfg.succs(block).iter().any(|next| live.contains(next));
        for inst in f.blocks[block].insts.iter().rev() {
            needed &= inst.op.defs() != [variable];
            inst.op.each_use(|value| needed |= value == variable);
        }
        live.extend(needed.then_some(block));
    }
    &joins & &live
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn random_graphs_keep_their_meaning_and_get_exactly_the_pruned_parameters(blocks in 2..14usize, seed: u64) {
        let (before, variables) = random(blocks, &mut fastrand::Rng::with_seed(seed));
        let mut after = before.clone();
        ssa::construct(&mut after, &variables).unwrap();
        for path in 0..4 {
            assert_eq!(run(&before, path), run(&after, path));
        }
        let expected: Vec<_> = variables.iter().map(|&variable| textbook(&before, variable)).collect();
        for (id, block) in &after.blocks {
            let count = expected.iter().filter(|blocks| blocks.contains(&id)).count();
            assert_eq!(block.params.len(), count, "{id}");
        }
        verify(after);
    }
}

// A quadratic construction would not finish the next four.
const LARGE: usize = 30_000;

#[test]
fn a_shared_exit_merges_only_what_it_reads() {
    let (mut f, variables) = function(LARGE + 2, LARGE + 1);
    for at in 0..LARGE {
        add(&mut f, at, variables[at + 1], variables[at], 1);
        branch(&mut f, at, &[at + 1, LARGE + 1]);
    }
    add(&mut f, LARGE + 1, variables[0], variables[LARGE / 2], 1);
    ssa::construct(&mut f, &variables).unwrap();
    assert_eq!(param_count(&f), 1);
    verify(f);
}

#[test]
fn a_ladder_with_a_variable_for_each_rung_stays_sparse() {
    let (mut f, variables) = function(2 * LARGE + 3, LARGE + 1);
    branch(&mut f, 0, &[1, 2]);
    for rung in 0..LARGE {
        let (left, right) = (2 * rung + 1, 2 * rung + 2);
        add(&mut f, left, variables[rung + 1], variables[rung], 1);
        branch(&mut f, left, &[left + 2, right + 2]);
        branch(&mut f, right, &[right + 2]);
    }
    ssa::construct(&mut f, &variables).unwrap();
    assert_eq!(param_count(&f), 0);
    verify(f);
}

#[test]
fn deeply_nested_loops_get_one_parameter_each() {
    let (mut f, variables) = function(2 * LARGE + 2, 1);
    branch(&mut f, 0, &[1]);
    for depth in 1..=LARGE {
        let latch = 2 * LARGE + 1 - depth;
        add(&mut f, depth, variables[0], variables[0], 1);
        branch(&mut f, depth, &[depth + 1]);
        branch(&mut f, latch, &[depth, latch + 1]);
    }
    ssa::construct(&mut f, &variables).unwrap();
    assert_eq!(param_count(&f), LARGE);
    verify(f);
}

#[test]
fn variables_stay_in_slots_where_ssa_itself_is_quadratic() {
    let (mut f, variables) = function(LARGE + 2, LARGE);
    branch(&mut f, 0, &[1]);
    branch(&mut f, 1, &(2..LARGE + 2).collect::<Vec<_>>());
    for (arm, &variable) in (2..).zip(&variables) {
        add(&mut f, arm, variable, variable, 1);
        branch(&mut f, arm, &[1]);
    }
    ssa::construct(&mut f, &variables).unwrap();
    let slots = f.blocks[Block::ENTRY].insts.len();
    assert!((1..200).contains(&param_count(&f)));
    assert_eq!(param_count(&f) + slots, LARGE);
    verify(f);
}

#[test]
fn references_that_meet_are_refused() {
    let (mut f, _) = function(3, 0);
    let (slot, dst) = (f.values.var(Type::Ref(Scalar::I64.into())), f.values.var(Scalar::I64));
    for (block, op) in [Op::Alloca { dst: slot }, Op::Alloca { dst: slot }, Op::Load { dst, ptr: slot }]
        .into_iter()
        .enumerate()
    {
        f.blocks[Block::new(block)].insts.push(op.into());
    }
    branch(&mut f, 0, &[1, 2]);
    branch(&mut f, 1, &[2]);
    let Err(ssa::Error::NotScalar { variable, block, .. }) = ssa::construct(&mut f, &[slot]) else {
        panic!("references cannot meet")
    };
    assert_eq!((variable, block), (slot, Block::new(2)));
}

#[test]
fn malformed_requests_are_refused() {
    let (mut f, variables) = function(2, 1);
    let literal = f.values.literal(1);
    assert_eq!(ssa::construct(&mut f, &[literal]), Err(ssa::Error::NotVariable(literal)));
    for to in [0, 2] {
        branch(&mut f, 1, &[to]);
        assert_eq!(ssa::construct(&mut f, &variables), Err(ssa::Error::BadEdge(Block::new(1))));
    }
}
