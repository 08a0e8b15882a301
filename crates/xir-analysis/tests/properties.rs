//! Each analysis against its definition, on seeded random input that shrinks.

use std::cell::Cell;
use std::collections::BTreeSet;

use proptest::collection::{btree_set, vec};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use xir_analysis::dataflow::{Problem, Sets, solve};
use xir_analysis::{RangeSet, Set, bits, fold};
use xir_core::cfg::Lists;
use xir_core::entity::EntityRef;
use xir_core::{BinOp, Block, Op, Scalar, Values};

/// Each node kills some members, then generates others.
struct GenKill {
    succs: Lists<Block>,
    acts: Vec<(Set, Set)>,
    visits: Cell<usize>,
}

impl GenKill {
    /// Node `k` heads the `k`th loop of a nest, and has the extra edge, the kill and the gen of `nodes[k]`.
    fn nest(nodes: &[(Option<usize>, Option<u32>, u32)]) -> Self {
        let count = nodes.len();
        let edges = |at: usize| [at.checked_sub(1), Some(at + 1), nodes[at].0].into_iter().flatten();
        let succs = (0..count).map(|at| edges(at).filter(|&to| to < count).map(Block::new)).collect();
        let acts = nodes.iter().map(|node| (Set::from_iter(node.1), Set::from_iter([node.2]))).collect();
        Self { succs, acts, visits: Cell::new(0) }
    }
}

impl Problem<Block> for GenKill {
    const BACKWARD: bool = true;

    fn transfer(&self, node: Block, sets: &Sets<Block>) -> Set {
        let mut set = Set::default();
        self.visits.set(self.visits.get() + 1);
        for &next in &self.succs[node.index()] {
            set.unite(&sets[next]);
        }
        set.subtract(&self.acts[node.index()].0);
        set.unite(&self.acts[node.index()].1);
        set
    }

    fn kills(&self, node: Block, killed: &mut Set) {
        killed.unite(&self.acts[node.index()].0);
    }
}

#[test]
fn a_deep_nest_takes_few_sweeps() {
    let ends = |problem: &GenKill| {
        let sets = solve(&problem.succs, problem);
        [0, 1999].map(|node| sets[Block::new(node)].len())
    };
    let nest =
        |kills: bool| (0..2000).map(|depth| (None, kills.then_some(depth + 1), depth)).collect::<Vec<_>>();
    assert_eq!(ends(&GenKill::nest(&nest(true))), [1, 2000]);
    let problem = GenKill::nest(&nest(false));
    assert_eq!(ends(&problem), [2000, 2000]);
    assert!(problem.visits.get() < 20 * 2000);
}

fn members() -> impl Strategy<Value = BTreeSet<u32>> {
    btree_set((0..400u32, 0..3u32).prop_map(|(member, scale)| member << (scale * 11)), 0..40)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_set_agrees_with_an_ordered_set(x in members(), y in members(), limit in 0..900_000u32) {
        let (a, b): (Set, Set) = (x.iter().rev().copied().collect(), y.iter().copied().collect());
        let (mut union, mut removed) = (a.clone(), a.clone());
        prop_assert_eq!(union.unite(&b), !y.is_subset(&x));
        for &member in &y {
            prop_assert_eq!(removed.remove(member), x.contains(&member));
        }
        let below = x.range(..limit).copied().collect();
        let pairs = [(union, &x | &y), (a.common(&b), &x & &y), (a.without(&b), &x - &y), (removed, &x - &y)];
        for (set, model) in pairs.into_iter().chain([(a.below(limit), below)]) {
            prop_assert!(set.iter().eq(model.iter().copied()) && set.len() == model.len());
            prop_assert_eq!(set, model.into_iter().collect());
        }
        prop_assert_eq!(b.is_subset(&a), y.is_subset(&x));
    }

    #[test]
    fn a_range_set_agrees_with_an_ordered_set(ranges in vec((0..60u64, 1..9u64), 0..8), at in 0..60u64, len in 1..9u64) {
        let ranges = ranges.into_iter().map(|(start, len)| start..start + len);
        let (mut set, model): (RangeSet, BTreeSet<_>) = (RangeSet::default(), ranges.clone().flatten().collect());
        ranges.clone().for_each(|range| set.add(range));
        let collected: RangeSet = ranges.collect();
        prop_assert_eq!(set.ranges(), collected.ranges());
        prop_assert_eq!(set.covers(at..at + len), model.range(at..at + len).count() as u64 == len);
        prop_assert_eq!(set.overlap_end(at..at + len).is_some(), model.range(at..at + len).count() > 0);
        prop_assert_eq!(set.count_below(at), model.range(..at).count() as u64);
    }

    #[test]
    fn the_dataflow_solution_is_the_least(
        nodes in vec((proptest::option::weighted(0.1, 0..40usize), proptest::option::of(0..40u32), 0..40u32), 1..40),
    ) {
        let (problem, mut least) = (GenKill::nest(&nodes), Sets::new());
        for node in (0..nodes.len()).map(Block::new).cycle().take(nodes.len().pow(2)) {
            least[node] = problem.transfer(node, &least);
        }
        prop_assert_eq!(solve(&problem.succs, &problem), least);
    }


}

proptest! {
    #![proptest_config(ProptestConfig { cases: 20_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_result_has_only_its_possible_bits(op in select(BinOp::ALL), masks: [u8; 2], bits: [u8; 2], is_literal: bool) {
        let (mut values, [x, y]) = (Values::default(), [0, 1].map(|at| masks[at] & bits[at]));
        let [dst, a] = [(); 2].map(|()| values.var(Scalar::I8));
        let b = if is_literal { values.literal(y as i8) } else { values.var(Scalar::I8) };
        let inst = Op::Binary { op, dst, a, b };
        let possible = bits::possible(&inst, &values, |value| masks[usize::from(value == b)].into());
        if op.accepts(Scalar::I8) {
            let result = fold::result(&inst, &values, |value| Some(if value == a { x } else { y }.into()));
            prop_assert_eq!(result.unwrap_or(0) & !possible, 0);
        }
    }
}
