//! The graph algorithms against their definitions.

use xir_core::Block;
use xir_core::cfg::{Cfg, Dominators, Lists, Loops, sccs};

fn graph(succs: &[Vec<usize>]) -> Lists<Block> {
    succs.iter().map(|list| list.iter().map(|&node| block(node))).collect()
}

fn block(node: usize) -> Block {
    Block::from_u32(node as u32)
}

fn reached(succs: &[Vec<usize>], from: usize, avoiding: Option<usize>) -> Vec<bool> {
    let (mut seen, mut work) = (vec![false; succs.len()], vec![from]);
    while let Some(node) = work.pop() {
        if Some(node) != avoiding && !std::mem::replace(&mut seen[node], true) {
            work.extend(&succs[node]);
        }
    }
    seen
}

#[test]
fn random_graphs_match_the_definitions() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let count = random.usize(1..14);
        let succs: Vec<Vec<_>> =
            (0..count).map(|_| (0..random.usize(..4)).map(|_| random.usize(..count)).collect()).collect();
        let cfg = Cfg::new(graph(&succs));
        let dominators = Dominators::new(&cfg);
        let loops = Loops::new(&cfg, &dominators);
        let live = reached(&succs, 0, None);
        let dominates = |a, b: usize| live[b] && !reached(&succs, 0, Some(a))[b];
        let components = sccs(&graph(&succs));
        let component = |node| components.iter().position(|members| members.contains(&block(node))).unwrap();
        for (a, b) in (0..count).flat_map(|a| (0..count).map(move |b| (a, b))) {
            assert_eq!(dominators.dominates(block(a), block(b)), dominates(a, b), "{succs:?}");

            let (there, back) = (reached(&succs, a, None)[b], reached(&succs, b, None)[a]);
            assert_eq!(component(a) == component(b), there && back, "{succs:?}");
            assert!(!there || component(b) <= component(a), "{succs:?}");

            let mut latches = (0..count).filter(|&node| succs[node].contains(&a) && dominates(a, node));
            let inside = live[b] && latches.any(|latch| a == b || reached(&succs, b, Some(a))[latch]);
            let mut headers =
                std::iter::successors(loops.innermost(block(b)), |&header| loops.parent(header));
            assert_eq!(headers.any(|header| header == block(a)), inside, "{succs:?}");
        }
    }
}

#[test]
fn a_long_ladder_with_a_shared_exit_needs_no_stack() {
    let exit = 200_000;
    let rung = |node: usize| if node < exit { vec![node + 1, exit, node.max(2) - 1] } else { vec![] };
    let succs = graph(&(0..=exit).map(rung).collect::<Vec<_>>());
    assert_eq!(sccs(&succs).len(), 3);
    let cfg = Cfg::new(succs);
    let dominators = Dominators::new(&cfg);
    assert_eq!(dominators.idom(block(exit)), Some(block(0)));
    assert_eq!(Loops::new(&cfg, &dominators).depth(block(exit - 1)), exit as u32 - 2);
}
