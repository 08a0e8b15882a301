//! On flag words and on an unknown integer that is tested again, the relation is that of running every input.

use std::collections::BTreeSet;

use coro_analysis::{Options, Owner, analyze};
use proptest::prelude::*;
use xir_core::{Const, Module, Token, Verified};
use xir_gen::Recorder;
use xir_interp::{Event, Interpreter};

use xir_gen::property::for_all;

const COMPARISONS: [&str; 10] = ["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"];
const CASES: u32 = 60;
/// As many choices as any program makes.
const CHOICES: usize = 256;

/// The choices that make a program. Each shrinks towards 0, which picks the first alternative.
struct Choices(std::vec::IntoIter<u16>);

impl Choices {
    fn any(&mut self) -> u16 {
        self.0.next().expect("there are enough choices")
    }

    fn below(&mut self, count: u16) -> u8 {
        (self.any() % count) as u8
    }
}

/// Writes the body of a coroutine, `|` between its lines. Each test suspends at a token for its answer.
struct Writer {
    choices: Choices,
    text: String,
    names: u32,
}

impl Writer {
    fn new(choices: Vec<u16>) -> Self {
        Self { choices: Choices(choices.into_iter()), text: String::new(), names: 0 }
    }

    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[usize::from(self.choices.below(items.len() as u16))]
    }

    fn line(&mut self, line: String) {
        self.text += &format!("{line}|");
    }

    fn define(&mut self, inst: String) -> String {
        self.names += 1;
        self.line(format!("%v{} = {inst}", self.names));
        format!("%v{}", self.names)
    }

    /// Tests `value` against one or both of `others`, which must be distinct literals if it may `switch`.
    fn test(&mut self, ty: &str, value: &str, others: [String; 2], switch: bool) {
        self.names += 1;
        let (k, [x, y]) = (self.names, others);
        if switch && self.choices.below(3) == 0 {
            self.line(format!("switch {ty} {value}, a{k} [{x}: b{k}, {y}: c{k}]"));
        } else {
            let (op, [a, b]) = (self.pick(&COMPARISONS), self.pick(&[[value, &x], [&x, value]]));
            let answer = self.define(format!("{op} {ty} {a}, {b}"));
            self.line(format!("br {answer}, a{k}, b{k}"));
        }
        for arm in ["a", "b", "c"] {
            self.line(format!("{arm}{k}:|suspend {arm}{k}|after_{arm}{k}:|resume {arm}{k}|jump on{k}"));
        }
        self.line(format!("on{k}:"));
    }

    fn finish(self, params: &str) -> Verified {
        let text = format!("xir 1|coro @main({params}) {{|start:|{}ret|}}", self.text);
        Module::parse(&text.replace('|', "\n")).unwrap()
    }
}

/// Tests of one `i8`, directly or in a slot that may be given a literal.
fn retesting(choices: Vec<u16>) -> Verified {
    let mut w = Writer::new(choices);
    let source = w.pick(&["copy i8 %n", "load i8 %s"]);
    w.line("%s = alloca i8|store i8 %s, %n".into());
    for _ in 0..8 {
        let near = w.pick(&[0u8, 5, 126, 254]).wrapping_add(w.choices.below(3));
        let value = w.define(source.into());
        w.test("i8", &value, [near, near ^ 0x81].map(|literal| literal.to_string()), true);
        if w.choices.below(4) == 0 {
            let (bound, literal) = (w.choices.below(256), w.choices.below(256));
            let low = w.define(format!("ult i8 {value}, {bound}"));
            let kept = w.define(format!("select i8 {low}, {literal}, {value}"));
            w.line(format!("store i8 %s, {kept}"));
        }
    }
    w.finish("%n: i8")
}

/// Eight `bool`s that change flags in an `i16`, and tests of what bitwise operators make of that.
fn flagging(choices: Vec<u16>) -> Verified {
    let mut w = Writer::new(choices);
    let start = w.choices.any();
    w.line(format!("%s = alloca i16|store i16 %s, {start}"));
    for k in 0..8 {
        let (old, flags) =
            (w.define("load i16 %s".into()), 1u16 << w.choices.below(16) | 1 << w.choices.below(16));
        let (op, mask) = w.pick(&[("xor", flags), ("xor", flags), ("or", flags), ("and", !flags)]);
        let new = w.define(format!("{op} i16 {old}, {mask}"));
        let word = w.define(format!("select i16 %b{k}, {new}, {old}"));
        w.line(format!("store i16 %s, {word}"));
        let (mut value, mut ty, mut bits) = (word, "i16", 0xffff);
        for _ in 0..w.choices.below(3) {
            let (count, op) = (w.pick(&[1, 2, 13, 17]), w.pick(&["and", "or", "xor"]));
            let (list, shift) = (w.define(format!("select i16 %b{k}, {flags}, 6")), w.pick(&["shl", "lshr"]));
            let choices = [
                format!("not i16 {value}"),
                format!("{shift} i16 {value}, {count}"),
                format!("{op} i16 {old}, {value}"),
                format!("{op} i16 {value}, {list}"),
            ];
            let inst = w.pick(&choices.each_ref()).clone();
            value = w.define(inst);
        }
        match w.choices.below(5) {
            0 => {
                w.test(ty, &value, [old, String::new()], false);
                continue;
            }
            1 => (value, ty, bits) = (w.define(format!("trunc i16 {value} to i8")), "i8", 0xff),
            2 => (value, ty) = (w.define(format!("zext i16 {value} to i64")), "i64"),
            _ => {}
        }
        let some = w.choices.any();
        let mask = w.pick(&[flags, some, 0xffff]) & bits;
        let (value, literal) =
            (w.define(format!("and {ty} {value}, {mask}")), w.pick(&[0, start, !0]) & mask);
        w.test(ty, &value, [literal, literal ^ 1].map(|literal| literal.to_string()), true);
    }
    w.finish(&(0..8).map(|k| format!("%b{k}: bool")).collect::<Vec<_>>().join(", "))
}

/// The transitions of all 256 inputs.
fn taken(module: &Verified, args: fn(u8) -> Vec<Const>) -> BTreeSet<(Owner, Token)> {
    let (mut interpreter, mut taken) = (Interpreter::new(module, Recorder::default()), BTreeSet::new());
    for input in 0..=u8::MAX {
        let args: Vec<_> = args(input).into_iter().map(Into::into).collect();
        let (mut instance, mut owner) =
            (interpreter.start(module.func("main").unwrap(), &args).unwrap(), Owner::Entry);
        while let Event::Suspended { token, .. } = interpreter.step(&mut instance).unwrap() {
            taken.insert((std::mem::replace(&mut owner, Owner::Token(token)), token));
        }
    }
    taken
}

fn check(generate: fn(Vec<u16>) -> Verified, args: fn(u8) -> Vec<Const>) {
    let mut gains = 0;
    for_all(CASES, prop::collection::vec(any::<u16>(), CHOICES), |choices| {
        let module = generate(choices);
        let certify = |options: Options| {
            let certificate = analyze(&module, module.func("main").unwrap(), &options).unwrap();
            let ways = certificate.transitions().iter().map(|way| (way.from, way.to));
            (ways.collect::<BTreeSet<_>>(), certificate.widened())
        };
        let taken = taken(&module, args);
        assert_eq!(certify(Options::default()), (taken.clone(), false), "{}", module);
        for budget in [0, 16, 300] {
            let (found, widened) = certify(Options::default().with_budget(budget));
            assert!(found == taken || widened && found.is_superset(&taken), "budget {budget}\n{module}");
            gains += u32::from(budget == 16 && found != taken);
        }
    });
    assert!(gains > CASES / 2, "{gains:?}");
}

#[test]
fn tests_of_one_unknown_integer_agree_as_its_values_do() {
    check(retesting, |input| vec![(input as i8).into()]);
}

#[test]
fn flag_words_are_exact() {
    check(flagging, |input| (0..8).map(|k| (input >> k & 1 == 1).into()).collect());
}
