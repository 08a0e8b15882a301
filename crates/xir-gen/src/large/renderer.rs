//! The shape of a production path tracer: a few stages that share much state, and a great many shaders.

use xir_core::Scalar::{Bool, F32, I32, I64};
use xir_core::{BinOp, CastOp, CmpOp, Func, FuncKind, UnOp, Value};

use super::function;
use super::graphs::conditional;
use crate::writer::Writer;

/// The values that live across suspensions, besides the flags and counters.
const STATE: usize = 86;

const FULL_SIZE: usize = super::Large::Renderer.default_size();
/// The conditionals in each stage, at the full size. Each has three blocks.
const SURFACE: usize = 890;
const OTHER_STAGES: usize = 60;
const BOUNCES: u64 = 8;

struct Stages {
    /// The random number generator's state.
    random: Value,
    state: Vec<Value>,
    /// The functions that the stages call. They are written afterwards, once the room that is left is known.
    shaders: Vec<Func>,
    size: usize,
}

pub(super) fn write(w: &mut Writer, size: usize) {
    let (random, bounces) = (w.alloca(I64), w.alloca(I32));
    let [searching, escaped] = [Bool; 2].map(|ty| w.alloca(ty));
    w.store(random, w.seed());
    let state = (0..STATE).map(|at| w.alloca([F32, F32, I32, F32, I64][at % 5])).collect();
    let mut stages = Stages { random, state, shaders: Vec::new(), size };
    for at in 0..STATE {
        let x = stages.draw(w);
        let x = narrow(w, x, stages.state[at]);
        w.store(stages.state[at], x);
    }
    stages.stage(w, OTHER_STAGES);

    let [bounce, search, trace, shade, next, done] = [(); 6].map(|()| w.block(&[]));
    w.jump(bounce, &[]);
    w.enter(bounce);
    w.store_literal(searching, true);
    w.jump(search, &[]);
    w.enter(search);
    let again = w.load(searching);
    w.br(again, trace, shade);

    w.enter(trace);
    w.suspend(Some("Closest"));
    stages.stage(w, OTHER_STAGES);
    let missed = stages.roll(w, 3);
    w.store(escaped, missed);
    w.store_literal(searching, false);
    let foggy = stages.roll(w, 1);
    w.when(foggy, |w| stages.suspended(w, "Volume", OTHER_STAGES));
    let lamp = stages.roll(w, 2);
    w.when(lamp, |w| {
        stages.suspended(w, "Light", OTHER_STAGES);
        w.store_literal(searching, true);
    });
    w.jump(search, &[]);

    w.enter(shade);
    let [background, surface] = [(); 2].map(|()| w.block(&[]));
    let missed = w.load(escaped);
    w.br(missed, background, surface);
    for (block, name, length) in [(background, "Background", OTHER_STAGES), (surface, "Surface", SURFACE)] {
        w.enter(block);
        stages.suspended(w, name, length);
        w.jump(next, &[]);
    }

    w.enter(next);
    let count = w.load(bounces);
    let count = w.binary_by(BinOp::Add, count, 1);
    w.store(bounces, count);
    let (missed, deep) = (w.load(escaped), w.compare_to(CmpOp::Sge, count, BOUNCES));
    let over = w.binary(BinOp::Or, missed, deep);
    w.br(over, done, bounce);

    w.enter(done);
    let mut sum = w.load(random);
    for &slot in &stages.state {
        let value = widen(w, slot);
        sum = w.binary(BinOp::Add, sum, value);
    }
    w.ret(&[sum]);

    let mut room = size.saturating_sub(w.count);
    for left in (1..=stages.shaders.len()).rev() {
        let mut body = function(w.module, &format!("shader{left}"), FuncKind::Fn);
        shader(&mut body, room / left);
        room = room.saturating_sub(body.count);
        w.module.funcs[stages.shaders[left - 1]] = body.func;
    }
}

impl Stages {
    fn draw(&self, w: &mut Writer) -> Value {
        let x = w.load(self.random);
        let x = w.mix(x);
        w.store(self.random, x);
        x
    }

    fn roll(&self, w: &mut Writer, bits: u32) -> Value {
        let x = self.draw(w);
        w.chance(x, bits)
    }

    fn suspended(&mut self, w: &mut Writer, name: &str, length: usize) {
        w.suspend(Some(name));
        self.stage(w, length);
    }

    /// Conditionals, each of which runs one of two shaders on a part of the state and stores to another.
    fn stage(&mut self, w: &mut Writer, length: usize) {
        for _ in 0..(length * self.size).div_ceil(FULL_SIZE) {
            let (cond, at) = (self.roll(w, 1), self.shaders.len() / 2);
            let input = widen(w, self.state[at % STATE]);
            let output = w.diamond(cond, I64, |w, _| {
                let shader = function(w.module, "", FuncKind::Fn).finish();
                self.shaders.push(shader);
                w.call(shader, vec![input, w.data()])[0]
            });
            let slot = self.state[(at * 7 + 3) % STATE];
            let (old, new) = (w.load(slot), narrow(w, output, slot));
            let sum = w.binary(BinOp::Add, old, new);
            w.store(slot, sum);
        }
    }
}

/// The content of `slot` as an `i64`.
fn widen(w: &mut Writer, slot: Value) -> Value {
    let value = w.load(slot);
    match w.scalar(value) {
        F32 => w.cast(CastOp::Ftosi, value, I64),
        I32 => w.cast(CastOp::Sext, value, I64),
        _ => value,
    }
}

/// `x` in the type of `slot`.
fn narrow(w: &mut Writer, x: Value, slot: Value) -> Value {
    match w.ty(slot).pointee().and_then(|shape| shape.scalar()) {
        Some(F32) => {
            let small = w.binary_by(BinOp::Lshr, x, 44);
            w.cast(CastOp::Sitof, small, F32)
        }
        Some(I32) => w.cast(CastOp::Trunc, x, I32),
        _ => x,
    }
}

/// A body of exactly `size` instructions, if that is at least a few: float arithmetic, loads and branches.
fn shader(w: &mut Writer, size: usize) {
    let mut x = w.seed();
    let mut f = w.cast(CastOp::Sitof, x, F32);
    while w.count + 40 < size {
        let texel = w.fetch(x);
        let weight = w.cast(CastOp::Sitof, texel, F32);
        for op in [BinOp::Mul, BinOp::Add, BinOp::Mul, BinOp::Sub] {
            let factor = w.literal(0.25 + (w.count % 97) as f32 / 128.0);
            let scaled = w.binary(BinOp::Mul, if op == BinOp::Mul { f } else { weight }, factor);
            f = w.binary(if op == BinOp::Mul { BinOp::Add } else { op }, scaled, f);
        }
        let (magnitude, brighter) = (w.unary(UnOp::Abs, f), w.compare(CmpOp::Gt, f, weight));
        let root = w.unary(UnOp::Sqrt, magnitude);
        f = w.select(brighter, root, weight);
        x = w.binary(BinOp::Add, x, texel);
        x = w.mix(x);
        x = conditional(w, x);
    }
    let whole = w.cast(CastOp::Ftosi, f, I64);
    x = w.binary(BinOp::Xor, x, whole);
    while w.count < size {
        x = w.stir(x);
    }
    w.ret(&[x]);
}
