//! The allocation's checker. It follows values backward through the whole routine.
//!
//! Its state says, for each place, which word some later use *needs* to find there, if any.
//!
//! - A use needs its word in that word's home. Two different words needed in one place are an error.
//! - A definition ends the need in its home. Any other word needed there would be lost: an error.
//! - A step hands the need in its destination to its source. A step that nobody needs is an error.
//! - A call must find no need in the places that it destroys.
//! - An edge starts from what the logical plan says is live into its target, and needs each argument in
//!   its parameter's home. A block may start with no needs but those, and the routine starts with none.
//!
//! So the claim of liveness proves itself by induction, and one pass is enough. A pinned word is needed
//! nowhere across edges; instead no other word may have its slot.

use cranelift_entity::EntityRef;
use x64_target::abi::{self, CALLEE_SAVED};
use x64_target::{BANK, Bank, Call, Edge, Inst, Label, Reg, Regs, Routine, Term, Word, WordData};

use crate::allocation::HOMES;
use crate::{CallMoves, Check, EdgeMoves, Frame, Homes, Loc, Move, Step, TailState, require};

/// The registers that a step may name. The rest are scratch or temporaries, or the stack pointer.
const NAMED: Regs = HOMES.or(Regs::of(&[Reg::Rdx, Reg::R8]));

/// Every offset in a frame, with what its caller passes, fits a signed displacement.
const MOST_FRAME: u64 = i32::MAX as u64 - 4096;

pub(crate) fn routine(
    routine: &Routine,
    state: &TailState,
    homes: &Homes,
) -> Result<(), (Label, &'static str)> {
    let at_entry = |rule| (Routine::ENTRY, rule);
    let mut needs = Needs::new(routine, state, homes).map_err(at_entry)?;
    routine.blocks.keys().try_for_each(|label| needs.block(label).map_err(|rule| (label, rule)))?;
    needs.entry().map_err(at_entry)
}

/// Gives the bytes that the caller passes on the stack.
fn frame(routine: &Routine, frame: &Frame) -> Result<u32, &'static str> {
    let bytes = |words: &[Word]| abi::stack_bytes(words.iter().map(|&word| routine.bank(word)));
    let insts = routine.blocks.values().flat_map(|block| &block.insts);
    let calls = insts.filter_map(|inst| if let Inst::Call(call) = inst { Some(call) } else { None });
    let outgoing = calls.map(|call| bytes(&call.args).max(bytes(&call.results))).max();
    let incoming = bytes(routine.params()).max(abi::stack_bytes(routine.results.iter().copied()));
    let bounds = [frame.spills, frame.temps, frame.locals, frame.size];
    require(
        u64::from(frame.size) + u64::from(incoming) <= MOST_FRAME,
        "the stack frame is over the limit of 2 GiB",
    )?;
    require(
        bounds.is_sorted() && bounds.iter().all(|bound| bound.is_multiple_of(8)),
        "the frame is out of order",
    )?;
    require(
        (frame.calls, frame.spills) == (outgoing.is_some(), outgoing.unwrap_or(0)),
        "the frame does not suit the calls",
    )?;
    require(frame.size - frame.locals >= routine.locals, "the frame has no room for the locals")?;
    require(
        (frame.locals - frame.spills) as usize / 8 <= routine.words.len() + 32,
        "the frame has more slots than words",
    )?;
    require(!frame.calls || frame.depth().is_multiple_of(16), "the stack is not aligned for a call")?;
    require(frame.saved.without(CALLEE_SAVED).is_empty(), "a register is saved that need not be")?;
    Ok(incoming)
}

struct Needs<'a> {
    routine: &'a Routine,
    state: &'a TailState,
    homes: &'a Homes,
    /// By place: the registers, the stack words below the locals, then those that the caller passes.
    needs: Vec<Option<Word>>,
    /// The word that is pinned to each place.
    owners: Vec<Option<Word>>,
    /// Places that may have a need, perhaps more than once.
    touched: Vec<Loc>,
    /// The last block that each word is said to be live into.
    live_into: Vec<Option<Label>>,
    /// The last table that leads to each block. Many of a table's edges may be the same.
    tabled_from: Vec<Option<Label>>,
}

impl<'a> Needs<'a> {
    fn new(routine: &'a Routine, state: &'a TailState, homes: &'a Homes) -> Result<Self, &'static str> {
        let sized = (homes.words.len(), homes.blocks.len()) == (routine.words.len(), routine.blocks.len());
        require(sized, "it does not have the routine's words and blocks")?;
        let places = vec![None; 32 + (frame(routine, &homes.frame)? + homes.frame.locals) as usize / 8];
        let live_into = vec![None; routine.words.len()];
        let mut this = Self {
            routine,
            state,
            homes,
            needs: places.clone(),
            owners: places,
            touched: Vec::new(),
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

    #[inline]
    fn place(&self, loc: Loc) -> Result<usize, &'static str> {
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

    /// A later use needs `word` in `loc`.
    #[inline]
    fn need(&mut self, loc: Loc, word: Word) -> Check {
        let place = self.place(loc)?;
        let before = self.needs[place].replace(word);
        if before.is_none() {
            self.touched.push(loc);
        }
        require(before.is_none_or(|other| other == word), "two live words are in one place")
    }

    #[inline]
    fn read(&mut self, word: Word) -> Check {
        match self.homes.words[word] {
            Loc::Imm(_) => Ok(()),
            home => self.need(home, word),
        }
    }

    /// `word` is written to `loc`.
    #[inline]
    fn define(&mut self, loc: Loc, word: Word) -> Check {
        let place = self.place(loc)?;
        require(
            self.needs[place].take().is_none_or(|needed| needed == word),
            "a result overwrites a live word",
        )
    }

    /// Those of `words` that have homes, with their homes.
    fn housed(&self, words: &'a [Word]) -> impl Iterator<Item = (Word, Loc)> + use<'a> {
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
    fn undo_all(&mut self, steps: &[Step], named: Regs) -> Check {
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
    fn settled(&self, mark: usize) -> Check {
        let at_home = |&loc: &Loc| {
            self.place(loc)
                .is_ok_and(|place| self.needs[place].is_none_or(|word| self.homes.words[word] == loc))
        };
        require(self.touched[mark..].iter().all(at_home), "a word is expected where it is not")
    }

    /// Ends all needs, and hands each needed word to `visit`.
    fn drain(&mut self, mut visit: impl FnMut(&Self, usize, Word) -> Check) -> Check {
        while let Some(loc) = self.touched.pop() {
            let place = self.place(loc)?;
            if let Some(word) = self.needs[place].take() {
                require(self.homes.words[word] == loc, "a word is expected where it is not")?;
                visit(self, place, word)?;
            }
        }
        Ok(())
    }

    fn block(&mut self, label: Label) -> Check {
        let (block, moves) = (&self.routine.blocks[label], &self.homes.blocks[label]);
        self.leave(label)?;
        if let (Term::Catch(_), Some(tried)) = (&block.term, moves.calls.last()) {
            let saves = tried.after.iter().any(|step| matches!(step, Step::Save(Bank::Int, _)));
            require(!saves, "a step destroys the status before it is tested")?;
        }
        let mut calls = moves.calls.iter().rev();
        for inst in block.insts.iter().rev() {
            if let Inst::Call(call) = inst {
                self.call(call, calls.next().ok_or("a call has no moves")?)?;
                continue;
            }
            let mut result =
                inst.defs().iter().try_for_each(|&word| self.define(self.homes.words[word], word));
            inst.each_use(|word| result = result.and_then(|()| self.read(word)));
            result?;
        }
        require(calls.next().is_none(), "there are moves for a call that does not exist")?;
        self.housed(&block.params).try_for_each(|(word, home)| self.need(home, word))?;
        self.housed(&block.params).try_for_each(|(word, home)| self.define(home, word))?;
        self.state.live_in[label.index()].iter().for_each(|word| self.live_into[word.index()] = Some(label));
        self.drain(|this, place, word| {
            let known = this.live_into[word.index()] == Some(label) || this.owners[place] == Some(word);
            require(known, "a word is used that is not said to be live")
        })
    }

    fn leave(&mut self, label: Label) -> Check {
        let (routine, moves) = (self.routine, &self.homes.blocks[label]);
        let term = &routine.blocks[label].term;
        require(moves.edges.is_empty() || moves.edges.len() == term.edges().len(), "the edges do not match")?;
        if let Term::Return(words) = term {
            routine
                .passed(words)
                .try_for_each(|(word, place)| self.need(self.homes.frame.incoming(place), word))?;
            return self.undo_all(&moves.results, NAMED).and_then(|()| self.settled(0));
        }
        require(moves.results.is_empty(), "there are moves for a return that does not exist")?;
        // Each edge that copies is undone alone, since only one is taken.
        let mut needed = Vec::new();
        for (edge, moves) in term.edges().iter().zip(&moves.edges).filter(|(_, moves)| !moves.is_empty()) {
            require(!matches!(term, Term::Table(..)), "a jump through a table copies")?;
            self.copy(edge, moves)?;
            self.drain(|_, _, word| {
                needed.push(word);
                Ok(())
            })?;
        }
        for (_, edge) in term.edges().iter().enumerate().filter(|&(arm, _)| moves.edge(arm).is_none()) {
            if matches!(term, Term::Table(..))
                && self.tabled_from[edge.to.index()].replace(label) == Some(label)
            {
                continue;
            }
            require(self.homes.copy(routine, edge).all(|it| it.dst == it.src), "an edge fails to copy")?;
            self.arrive(edge)?;
        }
        let mut result = needed.into_iter().try_for_each(|word| self.read(word));
        term.each_operand(|word| result = result.and_then(|()| self.read(word)));
        result
    }

    /// The needs at the end of `edge`.
    fn arrive(&mut self, edge: &Edge) -> Check {
        self.state.live_in[edge.to.index()].iter().try_for_each(|&word| self.read(word))?;
        let homes = self.routine.blocks[edge.to].params.iter().map(|&param| self.homes.words[param]);
        homes
            .zip(&edge.args)
            .filter(|&(home, _)| home != Loc::Unused)
            .try_for_each(|(home, &arg)| self.need(home, arg))
    }

    fn copy(&mut self, edge: &Edge, moves: &EdgeMoves) -> Check {
        self.arrive(edge)?;
        self.undo_all(&moves.steps, BANK)?;
        require(
            [Reg::Rax, Reg::Xmm0].iter().all(|&reg| self.needs[reg as usize].is_none()),
            "scratch is stale",
        )?;
        moves.early.iter().rev().try_for_each(|&it| {
            let extra = |loc| matches!(loc, Loc::Reg(reg) if !BANK.contains(reg));
            require(extra(it.dst) || extra(it.src), "a move within the bank is kept out of the transition")?;
            self.undo_all(&[Step::Move(it)], HOMES)
        })
    }

    fn call(&mut self, call: &'a Call, moves: &CallMoves) -> Check {
        let (routine, homes, mark) = (self.routine, self.homes, self.touched.len());
        let destroyed =
            |this: &Self, reg: Reg| !CALLEE_SAVED.contains(reg) && this.needs[reg as usize].is_some();
        let is_result = |reg| call.results.iter().any(|&word| homes.words[word] == Loc::Reg(reg));
        let listed =
            HOMES.iter().all(|reg| moves.kept.contains(reg) == (destroyed(self, reg) && !is_result(reg)));
        require(
            listed && moves.kept.without(HOMES).is_empty(),
            "the wrong registers are kept across a call",
        )?;

        self.housed(&call.results).try_for_each(|(word, home)| self.need(home, word))?;
        self.undo_all(&moves.after, NAMED)?;
        for (word, place) in
            routine.passed(&call.results).filter(|&(word, _)| homes.words[word] != Loc::Unused)
        {
            let place = self.place(place.into())?;
            require(
                self.needs[place].take() == Some(word),
                "a result is not taken from where it is returned",
            )?;
        }
        let outgoing = |&loc: &Loc| matches!(loc, Loc::Stack(offset) if offset < homes.frame.spills);
        let is_needed = |&loc: &Loc| self.place(loc).is_ok_and(|place| self.needs[place].is_some());
        let lost = Reg::ALL.iter().any(|&reg| destroyed(self, reg))
            || self.touched[mark..].iter().filter(|loc| outgoing(loc)).any(is_needed);
        require(!lost, "a call destroys a live word")?;

        routine.passed(&call.args).try_for_each(|(word, place)| self.need(place.into(), word))?;
        self.undo_all(&moves.before, NAMED).and_then(|()| self.settled(mark))
    }

    fn entry(&mut self) -> Check {
        let (routine, homes) = (self.routine, self.homes);
        self.housed(routine.params()).try_for_each(|(word, home)| self.need(home, word))?;
        self.undo_all(&homes.entry, NAMED)?;
        routine
            .passed(routine.params())
            .try_for_each(|(word, place)| self.define(homes.frame.incoming(place), word))?;
        require(self.needs.iter().all(Option::is_none), "a parameter is not taken from where it is passed")
    }
}
