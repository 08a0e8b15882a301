//! Raising traps. Every check names its own trap, so that a status tells the source position.
//!
//! Traps of one kind form *groups*, each with one tail that makes a status of a number in CL. A check in hot code jumps
//! to a stub that sets CL. Any other sets CL beforehand and jumps to the tail, which costs an instruction but takes less
//! than half the bytes, since those jumps can be relayed.

use cranelift_entity::{EntityRef, PrimaryMap, SecondaryMap};
use x64_image::SiteKind;
use x64_target::Reg::{Rax, Rcx};
use x64_target::{Routine, Size, TrapId};
use xir_core::TrapKind;

use crate::asm::Rm;
use crate::buffer::Mark;
use crate::int::movzx;
use crate::routine::Encoder;

/// With fewer traps, a tail takes more bytes than it saves.
const MIN_GROUPED: u32 = 3;

/// Where the blocks on one side of the prologue go to raise a trap.
#[derive(Default)]
struct Targets {
    stubs: SecondaryMap<TrapId, Option<Mark>>,
    /// By the first trap of the group.
    tails: SecondaryMap<TrapId, Option<Mark>>,
}

pub(crate) struct Traps {
    /// The first trap of each one's group, if that has a tail.
    groups: PrimaryMap<TrapId, Option<TrapId>>,
    /// Without a frame, and with one.
    targets: [Targets; 2],
}

impl Traps {
    pub(crate) fn new(routine: &Routine) -> Self {
        let (mut open, mut sizes) = ([None::<TrapId>; TrapKind::ALL.len()], vec![0; routine.traps.len()]);
        let mut groups: PrimaryMap<TrapId, Option<TrapId>> = PrimaryMap::with_capacity(sizes.len());
        for (id, trap) in &routine.traps {
            let open = &mut open[trap.kind as usize];
            let first = *open.insert(open.filter(|first| id.index() - first.index() < 256).unwrap_or(id));
            sizes[first.index()] += 1;
            groups.push(Some(first));
        }
        groups
            .values_mut()
            .for_each(|group| *group = group.filter(|first| sizes[first.index()] >= MIN_GROUPED));
        Self { groups, targets: Default::default() }
    }
}

impl Encoder<'_> {
    /// Where the check that follows goes to raise `trap`. It `spares_rcx` if it leaves that alone until its jump.
    pub(crate) fn trap(&mut self, trap: TrapId, spares_rcx: bool) -> Mark {
        match self.traps.groups[trap] {
            Some(first) if spares_rcx && !self.is_hot => self.select_in_group(first, trap),
            _ => *self.traps.targets[usize::from(self.has_frame)].stubs[trap]
                .get_or_insert_with(|| self.asm.mark()),
        }
    }

    /// Sets CL, and gives the tail.
    fn select_in_group(&mut self, first: TrapId, trap: TrapId) -> Mark {
        self.asm.put([0xb1, (trap.index() - first.index()) as u8]);
        *self.traps.targets[usize::from(self.has_frame)].tails[first].get_or_insert_with(|| self.asm.mark())
    }

    /// Writes the stubs and the tails.
    pub(crate) fn place_traps(&mut self) {
        for has_frame in [false, true] {
            self.has_frame = has_frame;
            let stubs = std::mem::take(&mut self.traps.targets[usize::from(has_frame)].stubs);
            stubs
                .iter()
                .filter_map(|(trap, &mark)| Some((trap, mark?)))
                .for_each(|(trap, mark)| self.stub(trap, mark));
            let tails = std::mem::take(&mut self.traps.targets[usize::from(has_frame)].tails);
            tails
                .iter()
                .filter_map(|(first, &mark)| Some((first, mark?)))
                .for_each(|(first, mark)| self.tail(first, mark));
        }
    }

    fn stub(&mut self, id: TrapId, mark: Mark) {
        let trap = id.as_u32();
        self.asm.bind(mark);
        if let Some(first) = self.traps.groups[id].filter(|_| self.has_frame) {
            self.asm.site(SiteKind::ShortTrap { trap });
            let tail = self.select_in_group(first, id);
            return self.asm.cold_jump(None, tail);
        }
        self.asm.site(if self.has_frame { SiteKind::Trap { trap } } else { SiteKind::EarlyTrap { trap } });
        self.fail(self.routine.status(id));
    }

    fn tail(&mut self, id: TrapId, mark: Mark) {
        let first = id.as_u32();
        self.asm.bind(mark);
        self.asm.site(if self.has_frame {
            SiteKind::TrapGroup { first }
        } else {
            SiteKind::EarlyTrapGroup { first }
        });
        self.asm.emit(movzx(Size::B1), Rax, Rm::Reg(Rcx));
        // `shl eax, 8`, then `add eax, imm32`.
        self.asm.put([0xc1, 0xe0, 8, 0x05]);
        self.asm.put(self.routine.status(id).to_le_bytes());
        self.return_status();
    }
}
