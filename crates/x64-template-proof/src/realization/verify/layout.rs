//! Checks where the atoms lie: end to end, each of its frozen length, with one jump and fixup to a transition.

use std::slice;

use x64_target::Label;

use super::Check;
use crate::realization::{Atom, Content, Fixup, Op, Transition};
use crate::{Fault, Limit, Totals};

pub(super) struct Layout<'a> {
    atoms: &'a [Atom],
    /// How many of them earlier transitions have taken.
    taken: u32,
    fixups: slice::Iter<'a, Fixup>,
}

impl<'a> Layout<'a> {
    pub(super) fn new(content: &'a Content) -> Self {
        Self { atoms: &content.atoms, taken: 0, fixups: content.fixups.iter() }
    }

    /// The atoms before the jump of the next transition, which goes to `target`. Counts them in `totals`.
    pub(super) fn transition(
        &mut self,
        transition: &Transition,
        target: Label,
        totals: &mut Totals,
    ) -> Result<&'a [Atom], Fault> {
        Fault::Layout.unless(transition.atoms.start == self.taken)?;
        let atoms =
            self.atoms.get(self.taken as usize..transition.atoms.end as usize).ok_or(Fault::Layout)?;
        self.taken = transition.atoms.end;
        let start = totals.bytes;
        for atom in atoms {
            let expected = totals.bytes..Limit::LayoutBytes.add(totals.bytes, length(atom.op))?;
            Fault::Layout.unless(expected == (atom.bytes.start.into()..atom.bytes.end.into()))?;
            totals.bytes = expected.end;
            count(atom.op, totals);
        }
        totals.largest = totals.largest.max(totals.bytes - start);

        let (jump, moves) = atoms.split_last().ok_or(Fault::Jump)?;
        let straight = !moves.iter().any(|atom| matches!(atom.op, Op::Jump { .. }));
        Fault::Jump.unless(straight && jump.op == Op::Jump { target })?;
        let fixup = Fixup { at: jump.bytes.start + 1, target, width: 4, addend: 0 };
        Fault::Fixup.unless(self.fixups.next() == Some(&fixup))?;
        Ok(moves)
    }

    pub(super) fn finish(mut self) -> Check {
        Fault::Layout.unless(self.taken as usize == self.atoms.len())?;
        Fault::Fixup.unless(self.fixups.next().is_none())
    }
}

fn length(op: Op) -> usize {
    match op {
        Op::GprCopy { .. } => 3,
        Op::XmmCopy { .. } => 4,
        Op::BitsToXmm { .. } | Op::Jump { .. } => 5,
        Op::GprLoad { .. } | Op::GprStore { .. } => 8,
        Op::XmmLoad { .. } | Op::XmmStore { .. } => 9,
        Op::Immediate { .. } => 10,
    }
}

fn count(op: Op, totals: &mut Totals) {
    use Op::*;
    totals.gpr_atoms +=
        u64::from(matches!(op, GprCopy { .. } | GprLoad { .. } | GprStore { .. } | Immediate { .. }));
    totals.xmm_atoms +=
        u64::from(matches!(op, XmmCopy { .. } | XmmLoad { .. } | XmmStore { .. } | BitsToXmm { .. }));
    totals.immediates += u64::from(matches!(op, Immediate { .. }));
    totals.loads += u64::from(matches!(op, GprLoad { .. } | XmmLoad { .. }));
    totals.stores += u64::from(matches!(op, GprStore { .. } | XmmStore { .. }));
}
