//! Where a word that leaves its zone is copied. From its definition outward:
//!
//! 0. If the prologue comes after it, all that follows the prologue has a copy of its own.
//! 1. The *trunk* takes over for all that is far from the definition: as late in its zone as one copy can be, or after
//!    the loop that computes it. If the trunk is spilled, this copy is the store.
//! 2. Each loop that uses the word has a copy from before it.
//! 3. Uses that lie together in one zone share a copy, made just before the first. That is one reload for them all.

use cranelift_entity::EntityRef;

use super::zones::{Point, Zones};
use super::{Edits, Mentions, Use, wrap};
use crate::{Bank, Inst, Label, Routine, Term, Word};

/// The instructions that each kind of copy must save, for each time that it runs, if the word is spilled. A trunk's copy
/// is a store that is needed in any case; the others add a load.
const TRUNK_GAIN: f32 = 0.5;
const LOOP_GAIN: f32 = 1.5;
const CLUSTER_GAIN: f32 = 1.2;

/// A word that holds the value from a point on.
#[derive(Clone, Copy)]
struct Source {
    word: Word,
    from: Point,
}

/// Uses in one zone, of which the first precedes the rest.
struct Cluster {
    first: Point,
    source: Word,
    /// The weighted gains of its uses.
    gain: f32,
    copy: Option<Word>,
}

struct Splitter<'a> {
    routine: &'a Routine,
    zones: &'a Zones,
    edits: Edits,
    /// The word that is being split.
    word: Word,
    /// For each loop, the weighted gains of that word's uses directly in it, and its copy.
    loops: Vec<(f32, Option<Source>)>,
    headers: Vec<Label>,
}

pub(super) fn offer(routine: &Routine, zones: &Zones, mentions: &Mentions) -> Edits {
    let (edits, loops) = (Edits::new(routine), vec![(0.0, None); routine.blocks.len()]);
    let mut splitter = Splitter { routine, zones, edits, word: Word::new(0), loops, headers: Vec::new() };
    let prologue = routine
        .framed()
        .map(|framed| zones.after(zones.start(framed.start()), &routine.blocks[framed.start()].insts[0]));
    for (word, def, uses) in mentions.travellers() {
        let original = Source { word, from: def };
        splitter.word = word;
        match prologue.filter(|&prologue| !zones.precedes(prologue, def)) {
            Some(prologue) => splitter.hand_over(original, prologue, uses),
            None => splitter.split(original, uses),
        }
    }
    splitter.edits
}

impl Splitter<'_> {
    fn weight(&self, at: Point) -> f32 {
        self.routine.blocks[at.block].weight as f32
    }

    /// What a register for `it` saves, in instructions that run.
    fn gain(&self, it: &Use) -> f32 {
        self.weight(it.at) * f32::from(it.gain) / 2.0
    }

    /// A copy of `source` at `at`, unless that is between a call and its catch.
    fn copy(&mut self, source: Word, at: Point) -> Option<Source> {
        let (block, bank) = (&self.routine.blocks[at.block], self.routine.bank(self.word));
        let is_barred = matches!(block.term, Term::Catch(_)) && at.index as usize == block.insts.len();
        (!is_barred).then(|| Source {
            word: self.edits.define(at, bank, |dst| Inst::Copy { bank, dst, a: source }),
            from: at,
        })
    }

    /// Splits a word that is defined before the `prologue`, where it can have no callee-saved register and no slot.
    fn hand_over(&mut self, original: Source, prologue: Point, uses: &[Use]) {
        let after: Vec<Use> =
            uses.iter().copied().filter(|it| self.zones.precedes(prologue, it.at)).collect();
        if after.is_empty() {
            return;
        }
        let Point { block, index, .. } = original.from;
        let trunk = match index.checked_sub(1).map(|index| &self.routine.blocks[block].insts[index as usize])
        {
            Some(load @ &Inst::Load { size, addr, .. }) if wrap::is_reloadable(self.routine, load) => {
                let word = self.edits.define(prologue, Bank::Int, |dst| Inst::Load { size, dst, addr });
                Some(Source { word, from: prologue })
            }
            _ => self.copy(original.word, prologue),
        };
        self.serve(trunk.unwrap_or(original), &after);
    }

    fn split(&mut self, original: Source, uses: &[Use]) {
        let (def, zones) = (original.from, self.zones);
        let scope = zones.scope(def.block);
        let (mut inside, outside): (Vec<Use>, Vec<Use>) =
            uses.iter().partition(|it| zones.contains(scope, it.at.block));
        if !outside.is_empty() {
            let trunk = self.after_loop(original, scope, &outside);
            self.serve(trunk.unwrap_or(original), &outside);
        }
        // Where values merge, a copy could add a load on each edge to the store that it saves.
        let is_merge = def.index == 0 && def.block != Routine::ENTRY;
        let mut trunk = None;
        if !is_merge {
            let near_gain = inside.extract_if(.., |it| it.at.zone == def.zone).map(|it| self.gain(&it)).sum();
            trunk = self.leaving_zone(original, near_gain, &inside);
        }
        self.serve(trunk.unwrap_or(original), &inside);
    }

    /// The dominators of all of `uses`, from the nearest on.
    fn common_dominators(&self, uses: &[Use]) -> impl Iterator<Item = Label> {
        let zones = self.zones;
        let ends = uses.first().zip(uses.last()).map(|(first, last)| (first.at.block, last.at.block));
        ends.into_iter().flat_map(move |(first, last)| {
            zones.climb(first).skip_while(move |&block| !zones.dominators.dominates(block, last))
        })
    }

    /// The trunk for `uses` outside the loop `scope` that defines the word.
    fn after_loop(&mut self, original: Source, scope: Label, uses: &[Use]) -> Option<Source> {
        let exit =
            self.common_dominators(uses).take_while(|&block| !self.zones.contains(scope, block)).last()?;
        let exit = self.zones.start(exit);
        (2.0 * self.weight(exit) <= self.weight(original.from)).then(|| self.copy(original.word, exit))?
    }

    /// The trunk for `uses` beyond the zone that defines the word, if that is made less often than the word, or
    /// leaves it free to serve near uses.
    fn leaving_zone(&mut self, original: Source, near_gain: f32, uses: &[Use]) -> Option<Source> {
        let def = original.from;
        let starts = self.common_dominators(uses).take_while(|&block| block != def.block);
        let at =
            starts.map(|block| self.zones.start(block)).find(|start| start.zone == def.zone).unwrap_or(def);
        let saved = near_gain + self.weight(def) - self.weight(at);
        (!uses.is_empty() && saved >= TRUNK_GAIN * self.weight(def)).then(|| self.copy(original.word, at))?
    }

    /// Gives `uses` the value from `source`, through copies for their loops and clusters.
    fn serve(&mut self, source: Source, uses: &[Use]) {
        let zones = self.zones;
        self.copy_for_loops(source, uses);
        let (mut clusters, mut open, mut members) = (Vec::<Cluster>::new(), Vec::<usize>::new(), Vec::new());
        for it in uses {
            let scope = zones.scope(it.at.block);
            let for_loop = self.loops[scope.index()]
                .1
                .filter(|copy| it.argument.is_none() && zones.precedes(copy.from, it.at));
            let source = for_loop.unwrap_or(source);
            let is_near = source.word != self.word && source.from.zone == it.at.zone;
            if it.argument.is_some() || is_near || !zones.has_call(scope) {
                self.replace(it, source.word);
                continue;
            }
            while open.pop_if(|&mut at| !zones.precedes(clusters[at].first, it.at)).is_some() {}
            let at = open.last().copied().filter(|&at| clusters[at].first.zone == it.at.zone).unwrap_or_else(
                || {
                    open.push(clusters.len());
                    clusters.push(Cluster { first: it.at, source: source.word, gain: 0.0, copy: None });
                    clusters.len() - 1
                },
            );
            clusters[at].gain += self.gain(it);
            members.push((it, at));
        }
        for cluster in &mut clusters {
            if cluster.gain > CLUSTER_GAIN * self.weight(cluster.first) {
                cluster.copy = self.copy(cluster.source, cluster.first).map(|copy| copy.word);
            }
        }
        members
            .into_iter()
            .for_each(|(it, at)| self.replace(it, clusters[at].copy.unwrap_or(clusters[at].source)));
        self.headers.drain(..).for_each(|header| self.loops[header.index()] = (0.0, None));
    }

    fn replace(&mut self, it: &Use, by: Word) {
        if by != self.word {
            self.edits.replaced.push((*it, self.word, by));
        }
    }

    /// Copies `source` before each loop that does not hold it, and uses it enough.
    fn copy_for_loops(&mut self, source: Source, uses: &[Use]) {
        let zones = self.zones;
        for it in uses.iter().filter(|it| it.argument.is_none()) {
            let header = zones.scope(it.at.block);
            if !zones.contains(header, source.from.block) {
                if self.loops[header.index()].0 == 0.0 {
                    self.headers.push(header);
                }
                self.loops[header.index()].0 += self.gain(it);
            }
        }
        self.headers.sort_unstable_by_key(|&header| zones.rank(header));
        for at in 0..self.headers.len() {
            let header = self.headers[at];
            let Some(before) = zones.dominators.idom(header).map(|before| zones.end(self.routine, before))
            else {
                continue;
            };
            let outer = zones.loops.parent(header).and_then(|outer| self.loops[outer.index()].1);
            let source = outer.filter(|outer| zones.precedes(outer.from, before)).unwrap_or(source);
            let is_only_there = || uses.iter().all(|it| zones.contains(header, it.at.block));
            if zones.precedes(source.from, before)
                && self.loops[header.index()].0 > LOOP_GAIN * self.weight(before)
                && !(at == 0 && source.from.zone == before.zone && is_only_there())
            {
                self.loops[header.index()].1 = self.copy(source.word, before);
            }
        }
    }
}
