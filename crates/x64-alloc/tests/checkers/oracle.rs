//! A second opinion on an allocation. Where the checker reasons backward about all paths, this runs
//! forward along random ones, with a fresh number for each value that is defined.

use std::collections::HashMap;

use x64_alloc::{Homes, Loc, Move, Step};
use x64_target::abi::CALLEE_SAVED;
use x64_target::{Inst, Routine, Term, Word};

struct Run<'a> {
    homes: &'a Homes,
    /// What each variable is.
    values: HashMap<Word, u64>,
    /// What each place holds.
    places: HashMap<Loc, u64>,
    next: u64,
    agrees: bool,
}

/// Whether every use found its value.
pub(crate) fn agrees(routine: &Routine, homes: &Homes) -> bool {
    (0..8).all(|seed| {
        let mut run =
            Run { homes, values: HashMap::new(), places: HashMap::new(), next: 1 << 32, agrees: true };
        run.walk(routine, &mut fastrand::Rng::with_seed(seed));
        run.agrees
    })
}

impl Run<'_> {
    fn walk(&mut self, routine: &Routine, rng: &mut fastrand::Rng) {
        let homes = self.homes;
        routine
            .passed(routine.params())
            .for_each(|(word, place)| self.define(word, homes.frame.incoming(place)));
        self.steps(&homes.entry);
        let mut label = Routine::ENTRY;
        for _ in 0..30 {
            let (block, moves) = (&routine.blocks[label], &homes.blocks[label]);
            let mut calls = moves.calls.iter();
            for inst in &block.insts {
                let Inst::Call(call) = inst else {
                    inst.each_use(|word| self.expect(word, homes.words[word]));
                    if let Inst::Wide { .. } = inst {
                        self.places.remove(&Loc::Reg(x64_target::Reg::Rdx));
                    }
                    if let Inst::Copy { dst, a, .. } = *inst {
                        self.values.insert(dst, self.value(a));
                        self.places.insert(homes.words[dst], self.value(a));
                    } else {
                        inst.defs().iter().for_each(|&word| self.define(word, homes.words[word]));
                    }
                    continue;
                };
                let moves = calls.next().unwrap();
                self.steps(&moves.before);
                routine.passed(&call.args).for_each(|(word, place)| self.expect(word, place.into()));
                self.places.retain(|&place, _| match place {
                    Loc::Reg(reg) => CALLEE_SAVED.contains(reg),
                    _ => place >= Loc::Stack(homes.frame.spills),
                });
                routine.passed(&call.results).for_each(|(word, place)| self.define(word, place.into()));
                self.steps(&moves.after);
            }
            if let Term::Return(words) = &block.term {
                self.steps(&moves.results);
                return routine
                    .passed(words)
                    .for_each(|(word, place)| self.expect(word, homes.frame.incoming(place)));
            }
            block.term.each_operand(|word| self.expect(word, homes.words[word]));
            let ways = block.term.edges().iter().enumerate();
            let ways: Vec<_> =
                ways.filter(|(_, edge)| !matches!(routine.blocks[edge.to].term, Term::Trap(_))).collect();
            let Some((arm, edge)) = rng.choice(ways) else { return };
            let args: Vec<u64> = edge.args.iter().map(|&arg| self.value(arg)).collect();
            self.values.extend(routine.blocks[edge.to].params.iter().copied().zip(args));
            if let Some(moves) = moves.edge(arm) {
                moves.early.iter().for_each(|&it| self.copy(it));
                self.steps(&moves.steps);
            }
            label = edge.to;
        }
    }

    /// An immediate's value is its word's number.
    fn value(&self, word: Word) -> u64 {
        self.values.get(&word).copied().unwrap_or(word.as_u32().into())
    }

    fn held(&self, place: Loc) -> u64 {
        if let Loc::Imm(word) = place {
            word.as_u32().into()
        } else {
            *self.places.get(&place).unwrap_or(&u64::MAX)
        }
    }

    fn define(&mut self, word: Word, place: Loc) {
        self.next += 1;
        self.values.insert(word, self.next);
        self.places.insert(place, self.next);
    }

    fn expect(&mut self, word: Word, place: Loc) {
        self.agrees &= self.held(place) == self.value(word);
    }

    fn copy(&mut self, it: Move) {
        self.places.insert(it.dst, self.held(it.src));
    }

    fn steps(&mut self, steps: &[Step]) {
        steps.iter().for_each(|step| self.copy(step.as_move()));
    }
}
