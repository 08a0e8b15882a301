//! The table of templates, one row for each kind of step.

use x64_alloc::{Loc, Move, Step};
use x64_target::Bank::{Float, Int};
use x64_target::Reg::{Rax, Rcx, Xmm0, Xmm1};
use x64_target::Routine;

use super::Check;
use crate::Fault;
use crate::realization::{Atom, Op};

/// `atoms` are exactly the templates of `steps`.
pub(super) fn compare(routine: &Routine, steps: &[Step], atoms: &[Atom]) -> Check {
    let mut declared = atoms.iter().map(|atom| atom.op);
    for &step in steps {
        let (first, second) = template(routine, step).ok_or(Fault::Operand)?;
        Fault::Template.unless(std::iter::once(first).chain(second).all(|op| declared.next() == Some(op)))?;
    }
    Fault::Template.unless(declared.next().is_none())
}

fn template(routine: &Routine, step: Step) -> Option<(Op, Option<Op>)> {
    use Loc::{Imm, Reg, Stack};
    let scratch = |bank| Reg(if bank == Int { Rax } else { Xmm0 });
    let operands = match step {
        Step::Move(Move { bank, dst, src }) => (bank, dst, src),
        Step::Save(bank, src) => (bank, scratch(bank), src),
        Step::Restore(bank, dst) => (bank, dst, scratch(bank)),
    };
    let immediate = |dst, word| routine.imm(word).map(|bits| Op::Immediate { dst, bits });
    Some(match operands {
        (Int, Reg(dst), Reg(src)) => (Op::GprCopy { dst, src }, None),
        (Int, Reg(dst), Stack(offset)) => (Op::GprLoad { dst, offset }, None),
        (Int, Stack(offset), Reg(src)) => (Op::GprStore { offset, src }, None),
        (Int, Stack(to), Stack(offset)) => {
            (Op::GprLoad { dst: Rcx, offset }, Some(Op::GprStore { offset: to, src: Rcx }))
        }
        (Int, Reg(dst), Imm(word)) => (immediate(dst, word)?, None),
        (Float, Reg(dst), Reg(src)) => (Op::XmmCopy { dst, src }, None),
        (Float, Reg(dst), Stack(offset)) => (Op::XmmLoad { dst, offset }, None),
        (Float, Stack(offset), Reg(src)) => (Op::XmmStore { offset, src }, None),
        (Float, Stack(to), Stack(offset)) => {
            (Op::XmmLoad { dst: Xmm1, offset }, Some(Op::XmmStore { offset: to, src: Xmm1 }))
        }
        (Float, Reg(dst), Imm(word)) => (immediate(Rcx, word)?, Some(Op::BitsToXmm { dst, src: Rcx })),
        (_, Stack(offset), Imm(word)) => (immediate(Rcx, word)?, Some(Op::GprStore { offset, src: Rcx })),
        (_, Imm(_) | Loc::Unused, _) | (_, _, Loc::Unused) => return None,
    })
}
