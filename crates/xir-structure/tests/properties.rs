//! Nests against a machine that runs them under masks, and the checker against wrong nests.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use xir_core::Block;
use xir_core::cfg::{Cfg, Lists};
use xir_core::entity::EntityRef;
use xir_structure::{Error, Guard, Nest, Step, check};

fn graph(succs: &[Vec<usize>]) -> Cfg {
    Cfg::new(succs.iter().map(|list| list.iter().map(|&to| Block::new(to))).collect())
}

/// Graphs of every kind, and ones whose edges stay near and mostly lead on, as those of programs do.
fn graphs() -> impl Strategy<Value = Vec<Vec<usize>>> {
    let any = (1..14usize).prop_flat_map(|count| vec(vec(0..count, 0..4), count));
    let near = vec(vec(prop_oneof![4 => 1..4isize, 1 => -4..1isize], 1..3), 1..60).prop_map(|jumps| {
        let last = jumps.len();
        let list = |(at, by): (usize, &Vec<isize>)| {
            by.iter().map(|&by| at.saturating_add_signed(by).min(last)).collect()
        };
        jumps.iter().enumerate().map(list).chain([Vec::new()]).collect()
    });
    prop_oneof![any, near]
}

const LANES: usize = 8;
/// The most blocks that a lane runs.
const FUEL: usize = 80;

/// The edge that `lane` takes out of the last block of its `path`.
fn next(cfg: &Cfg, lane: usize, path: &[Block]) -> Option<Block> {
    let succs = cfg.succs(*path.last()?);
    let hash = ((lane * FUEL + path.len()) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let choice = (hash ^ hash >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 40;
    succs.get(choice as usize % succs.len().max(1)).copied()
}

fn walk(cfg: &Cfg, lane: usize) -> Vec<Block> {
    let mut path = vec![Block::ENTRY];
    while let Some(block) = next(cfg, lane, &path).filter(|_| path.len() < FUEL) {
        path.push(block);
    }
    path
}

/// Runs the steps as generated code would: a block runs for the lanes of its scope, whatever its own mask says.
fn run(cfg: &Cfg, steps: &[Step], guards: &Lists<Block>) -> Vec<Vec<Block>> {
    let (mut masks, mut paths) = (vec![0u8; cfg.node_count()], vec![Vec::new(); LANES]);
    let (mut scopes, mut at, mut spent) = (vec![(0, u8::MAX)], 0, 0);
    masks[0] = u8::MAX;
    while let Some(&step) = steps.get(at) {
        let waiting =
            |guard: Guard| guards[guard.index()].iter().fold(0, |all, block| all | masks[block.index()]);
        let (start, lanes) = scopes[scopes.len() - 1];
        match step {
            Step::If(guard) if waiting(guard) == 0 => {
                let mut open = 1;
                while open > 0 {
                    at += 1;
                    open += i32::from(matches!(steps[at], Step::If(_))) - i32::from(steps[at] == Step::EndIf);
                }
            }
            Step::If(guard) => scopes.push((at, waiting(guard))),
            Step::Loop(_) => scopes.push((at, lanes)),
            Step::EndLoop(guard) if waiting(guard) != 0 => {
                *scopes.last_mut().unwrap() = (start, waiting(guard));
                at = start;
            }
            Step::EndIf | Step::EndLoop(_) => drop(scopes.pop()),
            Step::Block(block) => {
                masks[block.index()] = 0;
                for lane in (0..LANES).filter(|lane| (lanes & !spent) >> lane & 1 == 1).collect::<Vec<_>>() {
                    paths[lane].push(block);
                    match next(cfg, lane, &paths[lane]) {
                        _ if paths[lane].len() == FUEL => spent |= 1 << lane,
                        Some(to) => masks[to.index()] |= 1 << lane,
                        None => {}
                    }
                }
            }
        }
        at += 1;
    }
    paths
}

fn walks(cfg: &Cfg) -> Vec<Vec<Block>> {
    (0..LANES).map(|lane| walk(cfg, lane)).collect()
}

fn structure(succs: &[Vec<usize>]) -> Nest {
    let cfg = graph(succs);
    let nest = Nest::new(&cfg);
    assert_eq!(check(&cfg, nest.steps(), nest.guards()), Ok(()), "{succs:?}");
    assert_eq!(run(&cfg, nest.steps(), nest.guards()), walks(&cfg), "{nest}");
    nest
}

proptest! {
    #![proptest_config(Config { cases: 500, rng_seed: RngSeed::Fixed(16), failure_persistence: None, ..Config::default() })]

    #[test]
    fn every_lane_follows_its_own_path(succs in graphs()) {
        structure(&succs);
    }

    #[test]
    fn structured_dominance_is_dominance(succs in graphs()) {
        let cfg = graph(&succs);
        let (nest, dominators) = (Nest::new(&cfg), xir_core::cfg::Dominators::new(&cfg));
        for (&a, &b) in cfg.rpo().iter().flat_map(|a| cfg.rpo().iter().map(move |b| (a, b))) {
            prop_assert!(!nest.dominates(a, b) || dominators.dominates(a, b), "{a} and {b} in {nest}");
        }
    }

    #[test]
    fn a_changed_nest_is_refused_or_still_right(succs in graphs(), one: usize, other: usize, kind in 0..3) {
        let cfg = graph(&succs);
        let nest = Nest::new(&cfg);
        let (mut steps, mut guards) = (nest.steps().to_vec(), nest.guards().clone());
        let (one, other) = (one % steps.len(), other % steps.len());
        match kind {
            0 => steps.swap(one, other),
            1 => {
                let step = steps.remove(one);
                steps.insert(other, step);
            }
            _ => {
                let changed = |(at, list): (usize, &[Block])| {
                    let mut list = list.to_vec();
                    if at == one % guards.len() {
                        list[0] = Block::new(other % succs.len());
                    }
                    list
                };
                guards = guards.iter().enumerate().map(changed).collect();
            }
        }
        if check(&cfg, &steps, &guards).is_ok() {
            prop_assert_eq!(run(&cfg, &steps, &guards), walks(&cfg));
        }
    }
}

#[test]
fn a_join_shares_the_mask_of_its_dominator() {
    let diamond = structure(&[vec![1, 2], vec![3], vec![3], vec![]]);
    assert_eq!(diamond.to_string(), "b0 if b1 { b1 } if b2 { b2 } b3");
    assert!(diamond.is_tested(Block::new(1)) && !diamond.is_tested(Block::new(3)));
    let counted = structure(&[vec![1], vec![2, 3], vec![1], vec![]]);
    assert_eq!(counted.to_string(), "b0 loop b1 { b1 if b2 { b2 } } b3");
    assert!(!counted.dominates(Block::new(1), Block::new(3)));
}

#[test]
fn each_fault_is_named() {
    let cfg = graph(&[vec![1, 2], vec![2], vec![]]);
    let [a, b, c] = [0, 1, 2].map(|at| Step::Block(Block::new(at)));
    let (guard, guards) = (Guard::new(0), Lists::from_iter([[Block::new(1)]]));
    let (open, close) = (Step::If(guard), Step::EndIf);
    for (steps, verdict) in [
        (&[a, open, b, close, c][..], Ok(())),
        (&[a, open, b, c], Err(Error::Scope(1))),
        (&[a, open, b, Step::EndLoop(guard), c], Err(Error::Scope(3))),
        (&[a, open, b, close], Err(Error::Block(2))),
        (&[a, open, b, b, close, c], Err(Error::Block(1))),
        (&[a, b, open, c, close], Err(Error::Guard(2))),
        (&[a, b, c], Err(Error::Edge(0))),
        (&[a, open, b, c, close], Err(Error::Edge(0))),
        (&[c, a, open, b, close], Err(Error::Entry)),
    ] {
        assert_eq!(check(&cfg, steps, &guards), verdict, "{steps:?}");
    }
}

#[test]
fn deep_and_large_graphs_stay_shallow() {
    const COUNT: usize = 5000;
    let last = COUNT - 1;
    let shapes: [&dyn Fn(usize) -> Vec<usize>; 4] = [
        // Loops within loops, a two-way chain, early exits, and a tangled state machine.
        &|at| if at < COUNT / 2 { vec![at + 1] } else { vec![last - at, at + 1] },
        &|at| vec![at + 1, at.saturating_sub(1)],
        &|at| if at % 2 == 0 { vec![at + 1, (at + 2).min(last)] } else { vec![] },
        &|at| vec![at + 1, at * 7 % COUNT, at * at % COUNT],
    ];
    for shape in shapes {
        let cfg = graph(&(0..last).map(shape).chain([vec![]]).collect::<Vec<_>>());
        let nest = Nest::new(&cfg);
        // The checker refuses a nest that is too deep.
        assert_eq!(check(&cfg, nest.steps(), nest.guards()), Ok(()));
        assert!(nest.steps().len() <= 4 * COUNT);
    }
}
