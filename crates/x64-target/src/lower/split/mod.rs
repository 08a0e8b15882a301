//! Live-range splitting and rematerialisation.
//!
//! A word has one home, so a range is split by copying the word. The copy dominates the uses that it takes over,
//! and SSA form needs no repair. Copies are only offers: where registers last, the allocator gives a word and all
//! its copies one home, and they take no code.

mod copies;
mod edges;
mod remat;
mod wrap;
mod zones;

use cranelift_entity::EntityRef;
use xir_core::cfg::Lists;

pub(super) use self::edges::prepare_edges;
use self::zones::{Point, Zones};
use crate::{Bank, Inst, Label, Routine, Word, WordData};

/// Splits the live ranges of a routine that is laid out.
pub(super) fn live_ranges(routine: &mut Routine) {
    let mut zones = Zones::new(routine);
    if zones.is_one() {
        return;
    }
    if let Some(start) = wrap::find(routine, &zones) {
        let env = routine.params()[0];
        routine.blocks[start].insts.insert(0, Inst::Prologue { env });
        zones = Zones::new(routine);
    }
    let mut mentions = Mentions::find(routine, &zones);
    if remat::offsets(routine, &zones, &mentions).apply(routine) {
        mentions = Mentions::find(routine, &zones);
    }
    copies::offer(routine, &zones, &mentions).apply(routine);
}

/// A use of a word.
#[derive(Clone, Copy)]
struct Use {
    at: Point,
    /// If an edge passes it, which edge and which of its arguments.
    argument: Option<(u8, u32)>,
    /// How many instructions a register would save here, over a spill slot, in halves.
    gain: u8,
}

/// Where each variable is defined and used.
struct Mentions {
    /// The point just after each definition.
    defs: Vec<Option<Point>>,
    /// The uses of each variable that has one outside the zone of its definition, in preorder of the dominator tree.
    uses: Lists<Use>,
    /// For each word, the latest block in reverse postorder that uses it, as a rank.
    last_ranks: Vec<u32>,
}

impl Mentions {
    fn find(routine: &Routine, zones: &Zones) -> Self {
        let words = routine.words.len();
        let (mut defs, mut travels, mut last_ranks) =
            (vec![None::<Point>; words], vec![false; words], vec![0; words]);
        let mut uses = Vec::with_capacity(2 * words);
        for &label in zones.dominators.preorder() {
            let (block, rank, mut at) = (&routine.blocks[label], zones.rank(label), zones.start(label));
            let mut note = |defs: &[Option<Point>], word: Word, it: Use| {
                if let Some(def) = defs[word.index()] {
                    travels[word.index()] |= def.zone != it.at.zone;
                    last_ranks[word.index()] = rank.max(last_ranks[word.index()]);
                    uses.push((word.index(), it));
                }
            };
            block.params.iter().for_each(|word| defs[word.index()] = Some(at));
            for inst in &block.insts {
                let mut addressed = [None; 2];
                inst.each_address_use(|word| addressed = [Some(word), addressed[0]]);
                inst.each_use(|word| {
                    let gain = if addressed.contains(&Some(word)) { 2 } else { 1 };
                    note(&defs, word, Use { at, argument: None, gain });
                });
                at = zones.after(at, inst);
                inst.defs().iter().for_each(|word| defs[word.index()] = Some(at));
            }
            block.term.each_operand(|word| note(&defs, word, Use { at, argument: None, gain: 1 }));
            // Only jumps and branches have arguments.
            for (edge, arm) in block.term.edges().iter().zip(0..2) {
                for (&word, index) in edge.args.iter().zip(0..) {
                    note(&defs, word, Use { at, argument: Some((arm, index)), gain: 0 });
                }
            }
        }
        uses.retain(|&(word, _)| travels[word]);
        Self { defs, uses: Lists::from_pairs(words, uses.iter().copied()), last_ranks }
    }

    /// Each variable that leaves its zone, with its definition and uses.
    fn travellers(&self) -> impl Iterator<Item = (Word, Point, &[Use])> {
        let all = self.uses.iter().zip(&self.defs).enumerate().filter(|(_, (uses, _))| !uses.is_empty());
        all.filter_map(|(at, (uses, def))| Some((Word::new(at), (*def)?, uses)))
    }
}

/// Changes to a routine, in terms of its points before any of them.
struct Edits {
    /// The id of the first new word, and the bank of each.
    first_word: usize,
    banks: Vec<Bank>,
    /// Instructions at one point keep their order.
    inserted: Vec<(Point, Inst)>,
    /// In the use, the old word gives way to the new.
    replaced: Vec<(Use, Word, Word)>,
    /// The instruction before each of these points is dropped.
    removed: Vec<Point>,
}

impl Edits {
    fn new(routine: &Routine) -> Self {
        let (banks, inserted, replaced, removed) = Default::default();
        Self { first_word: routine.words.len(), banks, inserted, replaced, removed }
    }

    /// Inserts an instruction that defines a new word.
    fn define(&mut self, at: Point, bank: Bank, inst: impl FnOnce(Word) -> Inst) -> Word {
        let word = Word::new(self.first_word + self.banks.len());
        self.banks.push(bank);
        self.inserted.push((at, inst(word)));
        word
    }

    /// Says whether anything changed.
    fn apply(mut self, routine: &mut Routine) -> bool {
        routine.words.extend(self.banks.iter().map(|&bank| WordData::Var(bank)));
        for &(it, old, new) in &self.replaced {
            let replace = |word: &mut Word| *word = if *word == old { new } else { *word };
            let block = &mut routine.blocks[it.at.block];
            match block.insts.get_mut(it.at.index as usize) {
                Some(inst) => inst.each_use_mut(replace),
                None if let Some((arm, index)) = it.argument => {
                    block.term.edges_mut()[usize::from(arm)].args[index as usize] = new
                }
                None => block.term.each_operand_mut(replace),
            }
        }
        let removed = self.removed.iter().map(|at| (at.block, at.index - 1, None));
        let inserted = self.inserted.drain(..).map(|(at, inst)| (at.block, at.index, Some(inst)));
        let mut changes: Vec<(Label, u32, Option<Inst>)> = inserted.chain(removed).collect();
        changes.sort_by_key(|&(label, index, _)| (label, index));
        for changes in changes.chunk_by_mut(|a, b| a.0 == b.0) {
            let insts = &mut routine.blocks[changes[0].0].insts;
            let mut old =
                std::mem::replace(insts, Vec::with_capacity(insts.len() + changes.len())).into_iter();
            let mut passed = 0;
            for (_, index, inst) in changes {
                insts.extend(old.by_ref().take(index.saturating_sub(passed) as usize));
                passed = *index;
                match inst.take() {
                    Some(inst) => insts.push(inst),
                    None => (_, passed) = (old.next(), *index + 1),
                }
            }
            insts.extend(old);
        }
        !self.banks.is_empty()
    }
}
