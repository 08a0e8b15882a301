//! Shapes that are hard for dominators, liveness and the Boolean analysis.

use xir_core::Scalar::{Bool, I64};
use xir_core::{BinOp, Edge, UnOp, Value};

use crate::writer::Writer;

/// `if` on a bit of `x`, with other arithmetic in each arm.
pub(super) fn conditional(w: &mut Writer, x: Value) -> Value {
    let cond = w.chance(x, 1);
    w.diamond(cond, I64, |w, taken| if taken { w.mix(x) } else { w.stir(x) })
}

pub(super) fn conditionals(w: &mut Writer, size: usize) {
    w.suspend(None);
    let mut x = w.seed();
    while w.count < size {
        x = conditional(w, x);
    }
    w.suspend(None);
    w.ret(&[x]);
}

pub(super) fn ladder(w: &mut Writer, size: usize) {
    w.suspend(None);
    let mut rung = [w.block(&[I64]), w.block(&[I64])];
    let (seed, cond) = (w.seed(), w.chance(w.seed(), 1));
    w.br(cond, Edge::new(rung[0], [seed]), Edge::new(rung[1], [seed]));
    while w.count < size {
        let next = [w.block(&[I64]), w.block(&[I64])];
        for rail in rung {
            let x = w.enter(rail)[0];
            let x = w.mix(x);
            let cond = w.chance(x, 1);
            w.br(cond, Edge::new(next[0], [x]), Edge::new(next[1], [x]));
        }
        rung = next;
    }
    for rail in rung {
        let x = w.enter(rail)[0];
        w.suspend(None);
        w.ret(&[x]);
    }
}

pub(super) fn shared_exit(w: &mut Writer, size: usize) {
    w.suspend(None);
    let (exit, mut x) = (w.block(&[I64]), w.seed());
    while w.count < size {
        x = w.mix(x);
        let (cond, next) = (w.chance(x, 18), w.block(&[]));
        w.br(cond, Edge::new(exit, [x]), next);
        w.enter(next);
    }
    w.jump(exit, &[x]);
    let x = w.enter(exit)[0];
    w.suspend(None);
    w.ret(&[x]);
}

/// Each flag is the negation of the one before, so the last says what the first did and `Never` cannot run.
pub(super) fn flags(w: &mut Writer, size: usize) {
    let (first, total) = (w.chance(w.seed(), 1), w.alloca(I64));
    let mut flag = w.alloca(Bool);
    w.store(flag, first);
    w.store(total, w.seed());
    w.suspend(Some("Start"));
    while w.count < size {
        for _ in 0..2 {
            let old = w.load(flag);
            let new = w.unary(UnOp::Not, old);
            flag = w.alloca(Bool);
            w.store(flag, new);
            w.when(old, |w| {
                let x = w.load(total);
                let x = w.mix(x);
                w.store(total, x);
            });
        }
    }
    let last = w.load(flag);
    let differs = w.binary(BinOp::Xor, first, last);
    w.when(differs, |w| w.suspend(Some("Never")));
    w.suspend(Some("End"));
    let x = w.load(total);
    w.ret(&[x]);
}

/// A fifth of the instructions load values, and the last fifth use them.
pub(super) fn live(w: &mut Writer, size: usize) {
    let mut x = w.seed();
    let mut values = Vec::new();
    while w.count < size / 5 {
        let loaded = w.fetch(x);
        x = w.binary(BinOp::Add, x, loaded);
        w.emit(x);
        values.push(loaded);
    }
    w.suspend(None);
    while w.count < size - 4 * values.len().min(size / 4) {
        x = conditional(w, x);
    }
    for value in values {
        x = w.binary(BinOp::Add, x, value);
        x = w.mix(x);
    }
    w.ret(&[x]);
}
