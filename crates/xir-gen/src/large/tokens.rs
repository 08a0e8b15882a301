//! Shapes with thousands of tokens or of suspending calls.
//!
//! Running values wait in slots. LLVM would recompute a chain of pure instructions after each suspension, at a
//! quadratic cost that would flatter any comparison.

use xir_core::Scalar::{Bool, I32, I64};
use xir_core::{BinOp, Block, CastOp, FuncKind, Switch, Term, Value};

use super::function;
use super::graphs::conditional;
use crate::writer::Writer;

pub(super) fn suspends(w: &mut Writer, size: usize) {
    let total = w.alloca(I64);
    w.store(total, w.seed());
    while w.count < size {
        let x = w.load(total);
        let loaded = w.fetch(x);
        let x = w.binary(BinOp::Add, x, loaded);
        let x = w.mix(x);
        w.store(total, x);
        w.suspend(None);
    }
    let x = w.load(total);
    w.ret(&[x]);
}

/// Switches on `selector` to `count` new blocks, the first by default.
fn dispatch(w: &mut Writer, selector: Value, count: usize) -> Vec<Block> {
    let arms: Vec<_> = (0..count).map(|_| w.block(&[])).collect();
    let cases = (1..).zip(arms[1..].iter().map(|&arm| arm.into()));
    w.end(Term::Switch(Switch::new(selector, arms[0].into(), cases)));
    arms
}

/// The tokens set a flag in one of two ways, which both leave every arm of the tail open.
pub(super) fn tail(w: &mut Writer, size: usize) {
    let tokens = (size / 25).max(2);
    let (flag, selector) = (w.alloca(Bool), w.binary_by(BinOp::Urem, w.seed(), tokens as u64));
    let tail = w.block(&[I64]);
    for (index, arm) in dispatch(w, selector, tokens).into_iter().enumerate() {
        w.enter(arm);
        w.suspend(None);
        let x = w.stir(w.seed());
        let set = w.chance(x, 1 + index as u32 % 2);
        w.store(flag, set);
        w.jump(tail, &[x]);
    }
    let mut x = w.enter(tail)[0];
    while w.count < size {
        let set = w.load(flag);
        x = w.diamond(set, I64, |w, taken| if taken { w.mix(x) } else { w.stir(x) });
        x = conditional(w, x);
    }
    w.ret(&[x]);
}

/// Each state goes on to one of the next two, and the last returns.
pub(super) fn states(w: &mut Writer, size: usize) {
    let count = (size / 13).max(2);
    let (state, total, head) = (w.alloca(I32), w.alloca(I64), w.block(&[]));
    w.store(total, w.seed());
    w.jump(head, &[]);
    w.enter(head);
    let selector = w.load(state);
    for (index, arm) in dispatch(w, selector, count).into_iter().enumerate() {
        w.enter(arm);
        w.suspend(None);
        let x = w.load(total);
        let x = w.mix(x);
        if index + 1 == count {
            w.ret(&[x]);
            continue;
        }
        w.store(total, x);
        let [near, far] = [1, 2].map(|step| w.literal((index + step).min(count - 1) as i32));
        let cond = w.chance(x, 1);
        let next = w.select(cond, near, far);
        w.store(state, next);
        w.jump(head, &[]);
    }
}

/// Each callee suspends and then calls the next, and keeps a value across the call.
pub(super) fn callees(w: &mut Writer, size: usize) {
    let (mut next, mut count) = (None, 0);
    while count < size {
        let mut callee = function(w.module, &format!("level{count}"), FuncKind::Coro);
        let mut x = callee.binary_by(BinOp::Add, callee.seed(), count as u64);
        x = callee.mix(x);
        let slot = callee.alloca(I64);
        callee.store(slot, x);
        callee.suspend(None);
        x = callee.load(slot);
        let kept = callee.fetch(x);
        if let Some(next) = next {
            x = callee.call(next, vec![x, callee.data()])[0];
        }
        x = conditional(&mut callee, x);
        x = callee.binary(BinOp::Xor, x, kept);
        callee.ret(&[x]);
        count += callee.count;
        next = Some(callee.finish());
    }
    let x = next.map_or(w.seed(), |first| w.call(first, vec![w.seed(), w.data()])[0]);
    w.ret(&[x]);
}

pub(super) fn call_sites(w: &mut Writer, size: usize) {
    let mut callee = function(w.module, "pause", FuncKind::Coro);
    callee.suspend(Some("Pause"));
    let loaded = callee.fetch(callee.seed());
    callee.ret(&[loaded]);
    let (pause, total) = (callee.finish(), w.alloca(I64));
    w.store(total, w.seed());
    while w.count < size {
        let x = w.load(total);
        let loaded = w.call(pause, vec![x, w.data()])[0];
        let odd = w.chance(loaded, 1);
        let odd = w.cast(CastOp::Zext, odd, I64);
        let x = w.binary(BinOp::Add, x, odd);
        let x = w.mix(x);
        w.store(total, x);
    }
    let x = w.load(total);
    w.ret(&[x]);
}
