//! Every parallel copy over five frame words, whatever their banks.

use x64_alloc::{Loc, Move, Step, schedule};
use x64_target::{Bank, Reg};

const PLACES: usize = 5;

fn index(loc: Loc) -> usize {
    match loc {
        Loc::Stack(offset) => offset as usize / 8,
        Loc::Reg(Reg::Rax) => PLACES,
        Loc::Reg(Reg::Xmm0) => PLACES + 1,
        _ => panic!("a schedule names {loc}"),
    }
}

#[test]
fn each_schedule_is_its_copy_with_one_more_step_for_each_cycle() {
    // The copies are closed under renaming, so only the number of floats matters.
    for floats in 0..=PLACES {
        let bank = |at| if at < floats { Bank::Float } else { Bank::Int };
        for code in 0..PLACES.pow(PLACES as u32) {
            let from: [usize; PLACES] = std::array::from_fn(|at| code / PLACES.pow(at as u32) % PLACES);
            let slot = |at: usize| Loc::Stack(8 * at as u32);
            let steps = schedule((0..PLACES).map(|at| Move {
                bank: bank(from[at]),
                dst: slot(at),
                src: slot(from[at]),
            }));

            let mut held: [_; PLACES + 2] = std::array::from_fn(|at| (at < PLACES).then_some(at));
            for it in steps.iter().map(|step| step.as_move()) {
                let word = held[index(it.src)].unwrap();
                assert_eq!(bank(word), it.bank);
                held[index(it.dst)] = Some(word);
            }
            assert_eq!(held[..PLACES], from.map(Some));

            let orbit =
                |start: usize| std::iter::successors(Some(from[start]), |&at| Some(from[at])).take(PLACES);
            let moving = (0..PLACES).filter(|&at| from[at] != at);
            let cycles = moving
                .clone()
                .filter(|&at| orbit(at).min() == Some(at) && orbit(at).any(|it| it == at))
                .count();
            assert_eq!(steps.iter().filter(|step| matches!(step, Step::Save(..))).count(), cycles);
            assert_eq!(steps.len(), moving.count() + cycles);
        }
    }
}
