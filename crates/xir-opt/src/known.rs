//! Evaluation along one path, for the passes that ask which way a branch will go.

use smallvec::SmallVec;
use xir_analysis::fold;
use xir_core::{BlockData, Value, Values};

/// The few values that are known along one path.
pub(crate) struct Known<'a> {
    values: &'a Values,
    bits: SmallVec<[(Value, u64); 8]>,
}

impl<'a> Known<'a> {
    pub(crate) fn new(values: &'a Values) -> Self {
        Self { values, bits: SmallVec::new() }
    }

    pub(crate) fn get(&self, value: Value) -> Option<u64> {
        let known = || self.bits.iter().find(|known| known.0 == value).map(|known| known.1);
        self.values.constant(value).map(|literal| literal.bits()).or_else(known)
    }

    pub(crate) fn set(&mut self, value: Value, bits: Option<u64>) {
        self.bits.retain(|known| known.0 != value);
        self.bits.extend(bits.map(|bits| (value, bits)));
    }

    /// Runs `block` on `args`, up to its terminator.
    pub(crate) fn enter(&mut self, block: &BlockData, args: &[Value]) {
        let args: SmallVec<[_; 8]> = args.iter().map(|&arg| self.get(arg)).collect();
        block.params.iter().zip(args).for_each(|(&param, bits)| self.set(param, bits));
        for inst in &block.insts {
            let bits = fold::result(&inst.op, self.values, |value| self.get(value));
            inst.op.defs().iter().for_each(|&dst| self.set(dst, bits));
        }
    }
}
