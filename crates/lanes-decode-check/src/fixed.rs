//! The code that is the same for every plan, as text.

use iced_x86::{Formatter, Instruction, IntelFormatter, NumberBase};
use lanes_alloc::allocatable;
use lanes_target::memory::{CALLBACK, SAVED};
use lanes_target::{Class, Isa};

const GENERAL: [&str; 16] = [
    "rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13", "r14",
    "r15",
];
/// What System V has a callee keep. With them and two return addresses, the stack is aligned for the runtime.
const KEPT: [&str; 6] = ["rbx", "rbp", "r12", "r13", "r14", "r15"];

pub(crate) fn prologue() -> Vec<String> {
    KEPT.map(|reg| format!("push {reg}")).into()
}

pub(crate) fn epilogue() -> Vec<String> {
    KEPT.iter().rev().map(|reg| format!("pop {reg}")).chain(["vzeroupper".into(), "ret".into()]).collect()
}

/// Every home is saved in a place of its own and restored from it. The runtime returns the memory's address.
pub(crate) fn call_runtime(isa: Isa) -> Vec<String> {
    let (vector, masks) = if isa == Isa::Avx2 { ("ymm", 0) } else { ("zmm", usize::MAX) };
    let homes: Vec<_> = (allocatable(isa, Class::Vector).map(|reg| ("vmovups", format!("{vector}{reg}"))))
        .chain(allocatable(isa, Class::Mask).take(masks).map(|reg| ("kmovw", format!("k{reg}"))))
        .chain(allocatable(isa, Class::Scalar).map(|reg| ("mov", GENERAL[usize::from(reg)].into())))
        .collect();
    assert!(homes.len() <= SAVED.len() / 64, "each home has a place");
    let saved = || homes.iter().zip(SAVED.step_by(64));
    let callback = if CALLBACK == 0 { "rdi".into() } else { format!("rdi+{CALLBACK}") };
    (saved().map(|((copy, reg), at)| format!("{copy} [rdi+{at}],{reg}")))
        .chain(["vzeroupper".into(), format!("call qword ptr [{callback}]"), "mov rdi,rax".into()])
        .chain(saved().map(|((copy, reg), at)| format!("{copy} {reg},[rdi+{at}]")))
        .chain(["ret".into()])
        .collect()
}

pub(crate) fn compare(insts: &[Instruction], wanted: Vec<String>) -> Result<(), &'static str> {
    let mut formatter = IntelFormatter::new();
    formatter.options_mut().set_number_base(NumberBase::Decimal);
    let text = |inst| {
        let mut text = String::new();
        formatter.format(inst, &mut text);
        text
    };
    // The text of a return does not show its operand's size.
    let is_sized = |inst: &Instruction| inst.code() != iced_x86::Code::Retnw;
    if insts.iter().all(is_sized) && insts.iter().map(text).eq(wanted) {
        Ok(())
    } else {
        Err("is not the prologue, the epilogue or the call of the runtime")
    }
}
