//! A site is replaced by random instructions. Whatever the check accepts runs on the processor, with garbage in the
//! scratch registers, and must compute what the plan says.
#![cfg(all(target_arch = "x86_64", target_os = "linux"))]

use std::cell::Cell;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use x64_alloc::{Allocation, Loc};
use x64_decode_check::Checked;
use x64_image::{Image, SiteKind};
use x64_target::{Lowered, Routine};
use xir_core::Module;

const RAX: u8 = 0;
const RCX: u8 = 1;

/// `@main` of one instruction.
struct Subject {
    plan: Lowered,
    allocation: Allocation,
    image: Image,
    /// The numbers of the registers of its operands and its result.
    a: u8,
    b: u8,
    d: u8,
    meaning: fn(u64, u64) -> u64,
}

impl Subject {
    fn new(inst: &str, ty: &str, meaning: fn(u64, u64) -> u64) -> Self {
        let text = format!("xir 1\nfn @main(%a: i64, %b: i64) -> {ty} {{\ns:\n%d = {inst}\nret %d\n}}");
        let plan = x64_target::lower(&Module::parse(&text).unwrap(), &["main"]).unwrap();
        let allocation = x64_alloc::allocate(&plan, &x64_alloc::plan(&plan).unwrap()).unwrap();
        let (routine, homes) =
            (plan.routines.values().next().unwrap(), allocation.routines.values().next().unwrap());
        let Loc::Reg(d) = homes.words[routine.blocks[Routine::ENTRY].insts[0].defs()[0]] else {
            panic!("it is spilled")
        };
        let image = x64_encoder::encode(&plan, &allocation).unwrap();
        // The operands stay where they are passed, in RDI and RSI.
        Self { a: 7, b: 6, d: d.number(), plan, allocation, image, meaning }
    }

    /// The code with `site` in place of the instruction, if the check accepts it. The entry leaves `garbage` in scratch.
    fn with(&self, site: &[u8], garbage: [u64; 2]) -> Option<Checked> {
        let (mut image, mut bytes) = (self.image.clone(), Vec::new());
        let code = &mut image.routines[0];
        for (new, (kind, span)) in code.sites.iter_mut().zip(self.image.routines[0].spans()) {
            let old = &self.image.bytes[span.start as usize..span.end as usize];
            new.start = bytes.len() as u32;
            bytes.extend_from_slice(if matches!(kind, SiteKind::Inst { .. }) { site } else { old });
            for (reg, bits) in [RAX, RCX].into_iter().zip(garbage).filter(|_| kind == SiteKind::Entry) {
                bytes.extend([0x48, 0xb8 + reg].into_iter().chain(bits.to_le_bytes()));
            }
        }
        (code.bytes.end, image.bytes) = (bytes.len() as u32, bytes);
        x64_decode_check::check(&self.plan, &self.allocation, image).ok()
    }
}

/// An instruction on two registers.
fn on(opcode: &[u8], wide: bool, reg: u8, rm: u8) -> Vec<u8> {
    let rex = 0x40 | u8::from(wide) << 3 | reg >> 3 << 2 | rm >> 3;
    [&[rex], opcode, &[0xc0 | (reg & 7) << 3 | rm & 7]].concat()
}

/// `lea to, [base + index + disp]`.
fn lea(to: u8, base: u8, index: u8, disp: u8) -> Vec<u8> {
    let rex = 0x48 | to >> 3 << 2 | index >> 3 << 1 | base >> 3;
    vec![rex, 0x8d, 0x44 | (to & 7) << 3, (index & 7) << 3 | base & 7, disp]
}

fn sete(reg: u8) -> Vec<u8> {
    on(&[0x0f, 0x94], false, 0, reg)
}

fn instruction(kind: u8, to: u8, x: u8, y: u8) -> Vec<u8> {
    match kind {
        0 | 1 => on(&[0x8b], kind == 0, to, x),
        2 | 3 => on(&[0x33], kind == 2, to, x),
        4 => on(&[0x03], true, to, x),
        5 => on(&[0x3b], true, x, y),
        6 => sete(to),
        7 => on(&[0x0f, 0xb6], false, to, x),
        8 | 9 => lea(to, x, y, kind - 8),
        10 => on(&[0x0f, 0xbc], true, to, x),
        _ => on(&[0x0f, 0x44], true, to, x),
    }
}

/// A kind of instruction, which scratch registers it writes, and its two operands.
type Step = (u8, usize, usize, usize);

fn subjects() -> [Subject; 4] {
    [
        Subject::new("add i64 %a, 1", "i64", |a, _| a.wrapping_add(1)),
        Subject::new("add i64 %a, %b", "i64", u64::wrapping_add),
        Subject::new("xor i64 %a, %b", "i64", |a, b| a ^ b),
        Subject::new("eq i64 %a, %b", "bool", |a, b| (a == b).into()),
    ]
}

#[test]
fn two_results_that_are_defined_in_part_do_not_cancel() {
    let [subject, ..] = subjects();
    let (compare, sum) = (on(&[0x3b], true, subject.a, subject.b), lea(subject.d, subject.a, RAX, 1));
    let site = |zeroing: &[Vec<u8>]| [compare.clone(), zeroing.concat(), sum.clone()].concat();
    assert!(subject.with(&site(&[sete(RAX), on(&[0x33], true, RAX, RAX)]), [0; 2]).is_some());
    assert!(subject.with(&site(&[sete(RAX), sete(RCX), on(&[0x33], true, RAX, RCX)]), [0; 2]).is_none());
    let scan = |reg| on(&[0x0f, 0xbc], true, reg, subject.b);
    assert!(subject.with(&site(&[scan(RAX), scan(RCX), on(&[0x33], true, RAX, RCX)]), [0; 2]).is_none());
}

#[test]
fn an_accepted_sequence_means_what_the_plan_says() {
    let (subjects, accepted) = (subjects(), Cell::new(0));
    // Each step is done to one scratch register or to both, since equal terms are what a checker may get wrong.
    let steps = prop::collection::vec((0..12u8, 0..3usize, 0..4usize, 0..4usize), 1..5);
    let strategy = (steps, any::<[u64; 2]>());
    let config =
        Config { cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let property = |(steps, garbage): (Vec<Step>, [u64; 2])| {
        for subject in &subjects {
            let (regs, d) = ([RAX, RCX, subject.a, subject.b], subject.d);
            let mut start = on(&[0x3b], true, subject.a, subject.b);
            for &(kind, to, x, y) in &steps {
                let targets = [&[RAX][..], &[RCX], &[RAX, RCX]][to];
                start.extend(targets.iter().flat_map(|&to| instruction(kind, to, regs[x], regs[y])));
            }
            let cancel = on(&[0x33], true, RAX, RCX);
            let endings = [
                [cancel.clone(), lea(d, subject.a, RAX, 1)].concat(),
                [cancel.clone(), on(&[0x03], true, RAX, subject.b), lea(d, subject.a, RAX, 0)].concat(),
                [cancel, on(&[0x8b], true, d, RAX)].concat(),
                lea(d, subject.a, RAX, 1),
                lea(d, RCX, RAX, 0),
                on(&[0x8b], true, d, RAX),
                on(&[0x0f, 0xb6], false, d, RAX),
            ];
            for checked in
                endings.iter().filter_map(|ending| subject.with(&[&start[..], ending].concat(), garbage))
            {
                let code = coro_runtime::Executable::map(checked).unwrap();
                for (a, b) in [(5, 5), (7, 0), (0, 9), (garbage[1], garbage[0] >> 9)] {
                    let got =
                        code.call("main", &[(a as i64).into(), (b as i64).into()], ()).unwrap().unwrap();
                    prop_assert_eq!(got.bits(), (subject.meaning)(a, b));
                }
                accepted.set(accepted.get() + 1);
            }
        }
        Ok(())
    };
    TestRunner::new(config).run(&strategy, property).unwrap();
    assert!(accepted.get() > 50, "only {} sequences were accepted", accepted.get());
}
