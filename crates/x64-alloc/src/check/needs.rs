//! The checker's state, and what a use, a definition and a step do to it.

use cranelift_entity::PrimaryMap;
use x64_target::abi::CALLEE_SAVED;
use x64_target::{Label, Reg, Regs, Routine, Word, WordData};

use super::frame;
use crate::allocation::HOMES;
use crate::{Check, Homes, Loc, Move, Step, TailState, require};

pub(super) struct Needs<'a> {
    pub(super) routine: &'a Routine,
    pub(super) state: &'a TailState,
    pub(super) homes: &'a Homes,
    originals: PrimaryMap<Word, Word>,
    /// By place: the registers, the stack words below the locals, then those that the caller passes.
    pub(super) needs: Vec<Option<Word>>,
    /// The word that is pinned to each place.
    pub(super) owners: Vec<Option<Word>>,
    /// Places that may have a need, perhaps more than once.
    pub(super) touched: Vec<Loc>,
    /// Room for the words that the edges of one block need.
    pub(super) needed: Vec<Word>,
    /// The last block that each word is said to be live into.
    pub(super) live_into: Vec<Option<Label>>,
    /// The last table that leads to each block. Many of a table's edges may be the same.
    pub(super) tabled_from: Vec<Option<Label>>,
}

impl<'a> Needs<'a> {
    pub(super) fn new(
        routine: &'a Routine,
        state: &'a TailState,
        homes: &'a Homes,
    ) -> Result<Self, &'static str> {
        let sized = (homes.words.len(), homes.blocks.len()) == (routine.words.len(), routine.blocks.len());
        require(sized, "it does not have the routine's words and blocks")?;
        let places =
            vec![None; 32 + (frame::check(routine, &homes.frame)? + homes.frame.locals) as usize / 8];
        let live_into = vec![None; routine.words.len()];
        let mut this = Self {
            routine,
            state,
            homes,
            originals: routine.originals(),
            needs: places.clone(),
            owners: places,
            touched: Vec::with_capacity(64),
            needed: Vec::new(),
            live_into,
            tabled_from: vec![None; routine.blocks.len()],
        };
        for &word in &state.pinned {
            let place = this.place(homes.words[word])?;
            this.owners[place] = Some(word);
            require(place >= 32, "a pinned word is in a register")?;
        }
        routine.words.keys().try_for_each(|word| this.home(word))?;
        Ok(this)
    }

    fn home(&self, word: Word) -> Check {
        let (home, frame) = (self.homes.words[word], &self.homes.frame);
        let valid = match (self.routine.words[word], home) {
            (WordData::Imm(..), _) => home == Loc::Imm(word),
            (WordData::Var(bank), Loc::Reg(reg)) => {
                HOMES.contains(reg) && reg.bank() == bank && self.may_write(reg)
            }
            (WordData::Var(_), Loc::Stack(offset)) => {
                (frame.spills..frame.temps).contains(&offset)
                    && self.owners[self.place(home)?].is_none_or(|owner| owner == word)
            }
            (WordData::Var(_), _) => home == Loc::Unused,
        };
        require(valid, "a word has a home that it may not have")
    }

    fn may_write(&self, reg: Reg) -> bool {
        !CALLEE_SAVED.contains(reg) || self.homes.frame.saved.contains(reg)
    }

    #[inline(always)]
    pub(super) fn place(&self, loc: Loc) -> Result<usize, &'static str> {
        let frame = &self.homes.frame;
        let bytes = match loc {
            Loc::Reg(reg) => return Ok(reg as usize),
            Loc::Stack(offset) if offset < frame.locals => Some(offset),
            Loc::Stack(offset) => offset.checked_sub(frame.depth()).map(|above| frame.locals + above),
            Loc::Imm(_) | Loc::Unused => None,
        };
        let place = bytes.filter(|bytes| bytes.is_multiple_of(8)).map(|bytes| 32 + bytes as usize / 8);
        place.filter(|&place| place < self.needs.len()).ok_or("a word is kept where none can be")
    }

    #[inline]
    fn equal(&self, a: Word, b: Word) -> bool {
        a == b || self.originals[a] == self.originals[b]
    }

    /// A later use needs `word` in `loc`.
    #[inline(always)]
    pub(super) fn need(&mut self, loc: Loc, word: Word) -> Check {
        let place = self.place(loc)?;
        let before = self.needs[place].replace(word);
        if before.is_none() {
            self.touched.push(loc);
        }
        require(before.is_none_or(|other| self.equal(other, word)), "two live words are in one place")
    }

    #[inline]
    pub(super) fn read(&mut self, word: Word) -> Check {
        match self.homes.words[word] {
            Loc::Imm(_) => Ok(()),
            home => self.need(home, word),
        }
    }

    /// `word` is written to `loc`.
    #[inline]
    pub(super) fn define(&mut self, loc: Loc, word: Word) -> Check {
        let place = self.place(loc)?;
        require(
            self.needs[place].take().is_none_or(|needed| self.equal(needed, word)),
            "a result overwrites a live word",
        )
    }

    /// Those of `words` that have homes, with their homes.
    pub(super) fn housed(&self, words: &'a [Word]) -> impl Iterator<Item = (Word, Loc)> + use<'a> {
        let homes = &self.homes.words;
        words.iter().map(|&word| (word, homes[word])).filter(|&(_, home)| home != Loc::Unused)
    }

    fn undo(&mut self, Move { bank, dst, src }: Move) -> Check {
        let place = self.place(dst)?;
        let word = self.needs[place].take().ok_or("a step writes what nobody needs")?;
        let suits = |loc| !matches!(loc, Loc::Reg(reg) if reg.bank() != bank);
        require(self.routine.bank(word) == bank && suits(dst) && suits(src), "a step is of the wrong bank")?;
        require(
            !matches!(dst, Loc::Reg(reg) if !self.may_write(reg)),
            "a step writes a register that is not saved",
        )?;
        if let Loc::Imm(imm) = src {
            return require(
                imm == word && self.routine.imm(word).is_some(),
                "a step writes the wrong immediate",
            );
        }
        require(
            self.owners[self.place(src)?].is_none_or(|owner| owner == word),
            "a step borrows a pinned slot",
        )?;
        self.need(src, word)
    }

    /// `named` are the registers that the steps may name.
    pub(super) fn undo_all(&mut self, steps: &[Step], named: Regs) -> Check {
        let allowed = |loc| !matches!(loc, Loc::Reg(reg) if !named.contains(reg));
        for &step in steps.iter().rev() {
            let valid = match step {
                Step::Move(it) => allowed(it.dst) && allowed(it.src),
                Step::Save(_, loc) | Step::Restore(_, loc) => allowed(loc),
            };
            require(valid, "a step names a register that it may not")
                .and_then(|()| self.undo(step.as_move()))?;
        }
        Ok(())
    }

    /// Every need that arose since `touched` had `mark` entries is in its word's home.
    pub(super) fn settled(&self, mark: usize) -> Check {
        let at_home = |&loc: &Loc| {
            self.place(loc)
                .is_ok_and(|place| self.needs[place].is_none_or(|word| self.homes.words[word] == loc))
        };
        require(self.touched[mark..].iter().all(at_home), "a word is expected where it is not")
    }

    /// Ends all needs, and hands each needed word to `visit`.
    pub(super) fn drain(&mut self, mut visit: impl FnMut(&Self, usize, Word) -> Check) -> Check {
        while let Some(loc) = self.touched.pop() {
            let place = self.place(loc)?;
            if let Some(word) = self.needs[place].take() {
                require(self.homes.words[word] == loc, "a word is expected where it is not")?;
                visit(self, place, word)?;
            }
        }
        Ok(())
    }
}
