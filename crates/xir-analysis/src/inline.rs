//! The mechanics of inlining. Which calls to inline is each stage's own policy.

use xir_core::entity::{EntityRef, packed_option::PackedOption};
use xir_core::{Block, BlockData, Edge, Function, Inst, Op, Term, UnOp, Value, Values};

/// Copies blocks of a callee into its caller's values, with the call's arguments for the parameters.
pub struct Importer<'a> {
    callee: &'a Function,
    copies: Vec<PackedOption<Value>>,
}

impl<'a> Importer<'a> {
    /// An importer for one call of `callee` with `args`.
    pub fn new(callee: &'a Function, args: &[Value]) -> Self {
        let mut copies = vec![PackedOption::default(); callee.values.len()];
        callee.params.iter().zip(args).for_each(|(param, &arg)| copies[param.index()] = arg.into());
        Self { callee, copies }
    }

    /// The caller's value for `value` of the callee.
    #[inline]
    pub fn value(&mut self, values: &mut Values, value: Value) -> Value {
        let copy = &mut self.copies[value.index()];
        *copy = copy.expand().unwrap_or_else(|| values.import(&self.callee.values, value)).into();
        copy.unwrap()
    }

    /// Each value of the callee that has been imported, with the caller's value for it.
    pub fn imported(&self) -> impl Iterator<Item = (Value, Value)> {
        self.callee.values.keys().zip(&self.copies).filter_map(|(value, copy)| Some((value, copy.expand()?)))
    }

    /// A copy of `block` in the caller's `values`. Its edges still lead to the callee's blocks.
    pub fn block(&mut self, values: &mut Values, block: Block) -> BlockData {
        let mut data = self.callee.blocks[block].clone();
        data.map_defs(|value| self.value(values, value));
        data.map_uses(|value| self.value(values, value));
        data
    }

    /// Appends all the callee's blocks to `caller`, in their order, and gives the first.
    ///
    /// Each `ret` becomes a jump to `after`, which has no parameters yet, and defines the call's `results`: by
    /// copies if there is one `ret`, and otherwise as the parameters of `after`.
    pub fn append(&mut self, caller: &mut Function, results: &[Value], after: Block) -> Block {
        let first = caller.blocks.next_key();
        let has_one_ret =
            self.callee.blocks.values().filter(|block| matches!(block.term, Term::Ret(_))).count() == 1;
        for block in self.callee.blocks.keys() {
            let mut data = self.block(&mut caller.values, block);
            data.term
                .edges_mut()
                .iter_mut()
                .for_each(|edge| edge.to = Block::new(first.index() + edge.to.index()));
            if let Term::Ret(values) = &data.term {
                let mut values = values[..results.len()].iter().copied();
                if has_one_ret {
                    let copy = |(a, &dst)| Inst::from(Op::Unary { op: UnOp::Copy, dst, a });
                    data.insts.extend(values.by_ref().zip(results).map(copy));
                }
                data.term = Term::Jump(Edge::new(after, values));
            }
            let copy = caller.blocks.push(data);
            self.callee.labels.get(block).into_iter().for_each(|label| caller.labels.set(copy, label));
        }
        if !has_one_ret {
            caller.blocks[after].params = results.to_vec();
        }
        first
    }
}
