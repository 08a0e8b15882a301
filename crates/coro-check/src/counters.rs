//! Bounds on loop counters, by induction.
//!
//! A counter starts at a literal and moves by a literal stride on the one back edge. If every value within one stride
//! of some end fails a test that each iteration must pass, no iteration moves the counter past that end.

use hashbrown::HashMap;
use xir_core::cfg::{Dominators, Lists};
use xir_core::entity::EntityRef;
use xir_core::{BinOp, Block, CastOp, Op, Term, UnOp, Value};

use crate::items::Items;

/// How many instructions may lie between a counter and a value that follows it.
const DEPTH: usize = 16;
/// The longest stride, each value of which is tried.
const STRIDE: i128 = 256;

pub(crate) struct Counters<'a> {
    items: &'a Items<'a>,
    /// The least and the greatest of each counter, as signed numbers.
    ranges: HashMap<Value, (i128, i128)>,
}

/// A value as a function of a block parameter: extensions, and additions of literals.
struct Chain<'a> {
    param: Value,
    /// The last comes first.
    ops: Vec<&'a Op>,
}

impl<'a> Counters<'a> {
    /// `incoming` has the arguments of each block parameter.
    pub(crate) fn new(items: &'a Items<'a>, incoming: &Lists<(Block, Value)>) -> Self {
        let (func, cfg, mut this) = (items.func, &items.cfg, Self { items, ranges: HashMap::new() });
        let dominators = Dominators::new(cfg);
        for &block in cfg.rpo() {
            let Term::Br(cond, ways) = &func.blocks[block].term else { continue };
            let Some(&Op::Compare { op, a, b, .. }) = items.definitions[*cond] else { continue };
            let (op, tested, limit) = match (func.values.constant(a), func.values.constant(b)) {
                (_, Some(limit)) => (op, this.chain(a), limit),
                (Some(limit), _) => (op.swapped(), this.chain(b), limit),
                _ => continue,
            };
            let (param, literal) =
                (tested.param, |arg| func.values.constant(arg).filter(|it| it.ty().is_int()));
            let &[(before, first), (latch, next)] = &incoming[param.index()] else { continue };
            let (first, latch, next) = match (literal(first), literal(next)) {
                (Some(first), None) => (first, latch, next),
                (None, Some(start)) => (start, before, first),
                _ => continue,
            };
            let (ty, start, next) = (first.ty(), i128::from(first.signed()), this.chain(next));
            let stride = i128::from(ty.signed(this.eval(&next, 0)));
            if next.param != param || ways[0].to == ways[1].to || !(1..=STRIDE).contains(&stride.abs()) {
                continue;
            }
            for (way, outcome) in ways.iter().zip([true, false]) {
                let is_back_edge = block == latch && func.blocks[way.to].params.contains(&param);
                if !(is_back_edge || cfg.preds(way.to).len() == 1 && dominators.dominates(way.to, latch)) {
                    continue;
                }
                let stops =
                    |value: i128| op.eval(limit.ty(), this.eval(&tested, value), limit.bits()) != outcome;
                // The answer can change only next to the limit, or with the sign.
                let ahead = i128::from(limit.ty().signed(this.eval(&tested, start))) - start;
                let turns = [-1, 0, 1]
                    .into_iter()
                    .flat_map(|near| [i128::from(limit.signed()) + near - ahead, near - ahead]);
                let (step, most) = (stride.signum(), i128::from(ty.mask() >> 1));
                let ends = turns
                    .chain([start])
                    .filter(|turn| (turn - start) * step >= 0)
                    .map(|turn| turn + stride - step);
                let holds = |end: &i128| {
                    (-most - 1..=most).contains(end) && (0..stride.abs()).all(|back| stops(end - back * step))
                };
                let nearest = ends.filter(holds).min_by_key(|end| (end - start).abs());
                if let Some(end) = nearest {
                    let range = this.ranges.entry(param).or_insert((i128::MIN, i128::MAX));
                    *range = (range.0.max(start.min(end)), range.1.min(start.max(end)));
                }
            }
        }
        this
    }

    /// An upper bound on `value` as an unsigned number, if it follows a counter.
    pub(crate) fn greatest(&self, value: Value) -> Option<u64> {
        let chain = self.chain(value);
        let &(least, greatest) = self.ranges.get(&chain.param)?;
        let [low, high] = [least, greatest].map(|end| self.eval(&chain, end));
        // A chain rises with the counter but for where it wraps, which would make the distance less.
        (i128::from(high) - i128::from(low) == greatest - least).then_some(high)
    }

    fn chain(&self, value: Value) -> Chain<'a> {
        let (mut chain, literal) =
            (Chain { param: value, ops: Vec::new() }, |value| self.items.func.values.constant(value));
        while let Some(op) = self.items.definitions[chain.param].filter(|_| chain.ops.len() < DEPTH) {
            chain.param = match *op {
                Op::Unary { op: UnOp::Copy, a, .. } | Op::Cast { op: CastOp::Zext | CastOp::Sext, a, .. } => {
                    a
                }
                Op::Binary { op: BinOp::Add | BinOp::Sub, a, b, .. } if literal(b).is_some() => a,
                Op::Binary { op: BinOp::Or, a, b, .. } if literal(b).is_some_and(|b| b.bits() == 0) => a,
                Op::Binary { op: BinOp::Add, a, b, .. } if literal(a).is_some() => b,
                _ => break,
            };
            chain.ops.push(op);
        }
        chain
    }

    /// The bits of `chain` if its parameter is `value`.
    fn eval(&self, chain: &Chain, value: i128) -> u64 {
        let values = &self.items.func.values;
        let start = value as u64 & values.scalar(chain.param).map_or(0, |ty| ty.mask());
        let apply = |bits, op: &&Op| {
            let known = |operand| Some(values.constant(operand).map_or(bits, |literal| literal.bits()));
            crate::fold::fold(op, values, known).unwrap_or(bits)
        };
        chain.ops.iter().rev().fold(start, apply)
    }
}
