//! Spilling by density, and then a linear scan.
//!
//! A life is one interval. The intervals that are used most for their length are admitted first, while the pressure
//! allows. Those form an interval graph whose cliques fit the bank, so one pass in order of their starts colours them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use lanes_target::{Class, Inst, Isa, Operand, Reg, Routine};
use xir_core::entity::SecondaryMap;

use crate::pressure::Pressure;
use crate::{Home, Homes, allocatable};

/// Step `k` reads at position `2k`, and writes at `2k + 1`.
#[derive(Clone, Copy, Default)]
struct Life {
    start: usize,
    /// Past its last position; 0 if it has none.
    end: usize,
    /// How often it is mentioned, by estimate.
    weight: f32,
    /// A register that it is copied from, and whose home would make the copy vanish.
    hint: Option<Reg>,
}

/// How many turns a loop is taken to make, and how often a conditional scope to run.
const TURNS: f32 = 4.0;
const TAKEN: f32 = 0.75;

fn lives(routine: &Routine) -> SecondaryMap<Reg, Life> {
    let (mut ends, mut open) = (vec![0; routine.insts.len()], Vec::new());
    for (at, inst) in routine.insts.iter().enumerate() {
        match inst {
            Inst::Loop => open.push(at),
            Inst::EndLoop(_) => ends[open.pop().expect("loops pair up")] = at,
            _ => {}
        }
    }
    let (mut lives, mut frequency) = (SecondaryMap::<Reg, Life>::new(), 1.0);
    for (at, inst) in routine.insts.iter().enumerate() {
        let cost = if matches!(inst, Inst::Undefined(_)) { 0.0 } else { frequency };
        for (reg, position) in
            inst.uses().map(|reg| (reg, 2 * at)).chain(inst.def().map(|reg| (reg, 2 * at + 1)))
        {
            let life = &mut lives[reg];
            life.start = if life.end == 0 { position } else { life.start };
            // What comes into a loop from outside is needed again in its next turn.
            let entered = open.iter().find(|&&start| life.start < 2 * start);
            life.end = life.end.max(entered.map_or(position, |&start| 2 * ends[start]) + 1);
            life.weight += cost;
        }
        match inst {
            &Inst::Move { dst: Operand::Reg(dst), src: Operand::Reg(src), .. } => {
                lives[dst].hint.get_or_insert(src);
            }
            Inst::Op { dst, args, .. } => {
                if let (&Some(dst), Operand::Reg(first)) = (dst, args[0]) {
                    lives[dst].hint.get_or_insert(first);
                }
                for arg in args {
                    // The index of a gather cannot be in memory.
                    if let Operand::Mem(address) = arg
                        && let Some((index, _)) = address.index
                        && routine.banks[index] == Class::Vector
                    {
                        lives[index].weight = f32::INFINITY;
                    }
                }
            }
            Inst::If(_) => frequency *= TAKEN,
            Inst::EndIf => frequency /= TAKEN,
            Inst::Loop => {
                open.push(at);
                frequency *= TURNS;
            }
            Inst::EndLoop(_) => {
                open.pop();
                frequency /= TURNS;
            }
            _ => {}
        }
    }
    lives
}

pub(crate) fn allocate(isa: Isa, routine: &Routine) -> Homes {
    let lives = lives(routine);
    let mut homes: Homes = routine.banks.keys().map(|_| Home::Slot(0)).collect();
    let density = |reg: Reg| lives[reg].weight / (lives[reg].end - lives[reg].start) as f32;
    let mut spilled = Vec::new();
    for bank in [Class::Vector, Class::Mask, Class::Scalar] {
        let mut regs: Vec<_> =
            routine.banks.keys().filter(|&reg| routine.banks[reg] == bank && lives[reg].end != 0).collect();
        regs.sort_by(|&a, &b| density(b).total_cmp(&density(a)));
        let (mut pressure, most) =
            (Pressure::new(2 * routine.insts.len()), allocatable(isa, bank).count() as u32);
        let (mut admitted, rest): (Vec<Reg>, Vec<Reg>) =
            regs.into_iter().partition(|&reg| pressure.take(lives[reg].start..lives[reg].end, most));
        spilled.extend(rest);

        admitted.sort_by_key(|&reg| lives[reg].start);
        let mut free_from = [0; 32];
        for reg in admitted {
            let Life { start, end, hint, .. } = lives[reg];
            let hinted =
                hint.filter(|&other| routine.banks[other] == bank).and_then(|other| match homes[other] {
                    Home::Register(number) => Some(number),
                    Home::Slot(_) => None,
                });
            let mut candidates = hinted.into_iter().chain(allocatable(isa, bank));
            let number = candidates
                .find(|&number| free_from[usize::from(number)] <= start)
                .expect("the pressure fits");
            (homes[reg], free_from[usize::from(number)]) = (Home::Register(number), end);
        }
    }

    spilled.sort_by_key(|&reg| lives[reg].start);
    let mut slots = BinaryHeap::<Reverse<(usize, u32)>>::new();
    for reg in spilled {
        let is_free = slots.peek().is_some_and(|&Reverse((end, _))| end <= lives[reg].start);
        let fresh = slots.len() as u32;
        let slot = is_free.then(|| slots.pop()).flatten().map_or(fresh, |Reverse((_, slot))| slot);
        homes[reg] = Home::Slot(slot);
        slots.push(Reverse((lives[reg].end, slot)));
    }
    homes
}
