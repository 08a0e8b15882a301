//! Two facts that follow from a routine's instructions, and that the later stages and their checkers all take as defined here.

use cranelift_entity::{EntitySet, PrimaryMap};

use crate::{Inst, Label, Routine, Word};

/// The part of a routine that lies after its [`Inst::Prologue`].
#[derive(Clone, Debug)]
pub struct Framed {
    start: Label,
    blocks: EntitySet<Label>,
}

impl Framed {
    /// The block that begins with the prologue. In a verified plan, it is the only way in and is entered once.
    pub fn start(&self) -> Label {
        self.start
    }

    /// Whether `label` is the start, or can be reached from it.
    pub fn contains(&self, label: Label) -> bool {
        self.blocks.contains(label)
    }
}

impl Routine {
    /// For each word, the variable that it is a copy of, through any number of copies; or else the word itself. Words
    /// with one original are equal wherever both are live.
    pub fn originals(&self) -> PrimaryMap<Word, Word> {
        let mut originals: PrimaryMap<Word, Word> = self.words.keys().collect();
        let mut copies = Vec::new();
        for inst in self.blocks.values().flat_map(|block| &block.insts) {
            if let Inst::Copy { dst, a, .. } = *inst
                && self.imm(a).is_none()
            {
                originals[dst] = a;
                copies.push(dst);
            }
        }
        // Pointer jumping. Definitions dominate their uses, so no chain is a cycle, or longer than this allows.
        for _ in 0..=copies.len().checked_ilog2().unwrap_or(0) {
            copies.retain(|&copy| {
                let further = originals[originals[copy]];
                std::mem::replace(&mut originals[copy], further) != further
            });
        }
        originals
    }

    /// What follows its [`Inst::Prologue`], if it has one. The blocks before that call nothing.
    pub fn framed(&self) -> Option<Framed> {
        let (start, _) = self
            .blocks
            .iter()
            .find(|(_, block)| matches!(block.insts.first(), Some(Inst::Prologue { .. })))?;
        let (mut blocks, mut work) = (EntitySet::new(), vec![start]);
        while let Some(label) = work.pop() {
            if blocks.insert(label) {
                work.extend(self.blocks[label].term.edges().iter().map(|edge| edge.to));
            }
        }
        Some(Framed { start, blocks })
    }
}
