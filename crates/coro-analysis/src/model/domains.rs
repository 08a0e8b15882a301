//! The constants that each predicate can hold, wherever it is.
//!
//! Predicates that are copied to each other form a class with one domain, so a copy is a copy of bits.

use std::collections::VecDeque;

use petgraph::unionfind::UnionFind;
use smallvec::SmallVec;
use xir_core::Module;
use xir_core::cfg::Lists;
use xir_core::entity::EntityRef;

use super::domain::Domain;
use super::{Def, End, Model, Operator, Pred, Rule, Seg, Src, Test, ranges, span, words};

/// How many constants a class may have from arithmetic, besides those from literals.
const COMPUTED: u8 = 16;
/// How many pairs of operands are tried for a comparison, and for any other operator.
const COMPARED_PAIRS: usize = 1 << 10;
const COMPUTED_PAIRS: usize = 1 << 8;
/// How many instructions may advance a state number.
const STATE_UPDATES: u8 = 4;

#[derive(Clone, Default)]
pub(crate) struct Domains {
    class: Vec<u32>,
    domains: Vec<Domain>,
}

impl std::ops::Index<Pred> for Domains {
    type Output = Domain;

    fn index(&self, pred: Pred) -> &Domain {
        &self.domains[self.class[pred.index()] as usize]
    }
}

impl Domains {
    /// Unless it may `refine`, every domain is a list.
    pub(super) fn of(model: &Model, module: &Module, refine: bool) -> Self {
        let copies = model.defs.iter().flat_map(|def| {
            def.rule.copied().iter().filter_map(|src| Some((def.dst.index(), src.pred()?.index())))
        });
        let (class, count) = partition(model.preds.len(), copies);
        let mut this = Self { class, domains: vec![Domain::default(); count] };
        let readers = model.defs.iter().filter(|def| matches!(def.rule, Rule::Apply(..)));
        let readers = readers.flat_map(|def| def.rule.uses().map(move |pred| (pred, def)));
        let readers = Lists::from_pairs(count, readers.map(|(pred, def)| (this.class_of(pred), def)));
        this.seed(model, |_| true);
        this.solve(model, &readers, &vec![false; count]);

        // Again without the counters, and without what was computed before a class proved unknown.
        let mut dropped: Vec<bool> = this.domains.iter().map(|domain| domain.overflowed).collect();
        this.state_numbers(model, module).for_each(|class| dropped[class] = false);
        if this.domains.iter().any(|domain| domain.computed > 0 && domain.is_open()) {
            for (domain, &dropped) in this.domains.iter_mut().zip(&dropped) {
                *domain = Domain::listed(domain.unknown || dropped);
            }
            // What a `switch` reads is more than a counter, and keeps its literals.
            let mut switched = vec![false; count];
            let selectors = model.segs.keys().filter_map(|seg| model.selector(seg));
            selectors.for_each(|pred| switched[this.class_of(pred)] = true);
            this.seed(model, |class| !dropped[class] || switched[class]);
            this.solve(model, &readers, &dropped);
        }
        if refine {
            words::refine(&mut this, model, &readers);
            ranges::refine(&mut this, model, module);
        }
        this
    }

    /// How many classes there are.
    pub(super) fn len(&self) -> usize {
        self.domains.len()
    }

    pub(super) fn of_class(&self, class: usize) -> &Domain {
        &self.domains[class]
    }

    pub(super) fn replace(&mut self, class: usize, domain: Domain) {
        self.domains[class] = domain;
    }

    pub(super) fn class_of(&self, pred: Pred) -> usize {
        self.class[pred.index()] as usize
    }

    /// The constants of `src`, and whether it can be something else.
    pub(crate) fn values<'a>(&'a self, src: &'a Src) -> (&'a [u64], bool) {
        match src {
            Src::Unknown => (&[], true),
            Src::Literal(value) => (std::slice::from_ref(value), false),
            Src::Pred(pred) => (&self[*pred].constants, self[*pred].is_open() || self[*pred].is_refined()),
        }
    }

    /// Whether one of `operands` is a word, and the other can be taken bit by bit too.
    pub(crate) fn are_words(&self, operands: &[Src; 2]) -> bool {
        let domains = || operands.iter().filter_map(|src| src.pred()).map(|pred| &self[pred]);
        domains().any(|domain| domain.as_word().is_some()) && domains().all(Domain::has_bits)
    }

    /// Whether the analysis gives up on `operator`. Arithmetic on what is only sometimes a constant would tie
    /// up most integers of a program for little gain, so such a value is only converted, or compared with a
    /// known one.
    pub(super) fn is_opaque(&self, operator: Operator, operands: &[Src; 2]) -> bool {
        let unknown = operands.iter().filter_map(|src| src.pred()).filter(|&pred| self[pred].unknown).count();
        let pairs = self.values(&operands[0]).0.len() * self.values(&operands[1]).0.len();
        match operator {
            Operator::Compare(..) => unknown > 1 || pairs > COMPARED_PAIRS,
            Operator::Cast(..) => pairs > COMPUTED_PAIRS,
            Operator::Unary(..) | Operator::Binary(..) => unknown > 0 || pairs > COMPUTED_PAIRS,
        }
    }

    /// Finds the least domains. The classes that are `dropped` get no computed constants.
    fn solve(&mut self, model: &Model, readers: &Lists<&Def>, dropped: &[bool]) {
        let (mut queue, mut queued) = (VecDeque::new(), vec![false; dropped.len()]);
        let mut all = model.defs.iter();
        let mut again = [].iter();
        loop {
            let Some(def) = all.next().or_else(|| again.next().copied()) else {
                let Some(class) = queue.pop_front() else { return };
                (again, queued[class]) = (readers[class].iter(), false);
                continue;
            };
            let class = self.class_of(def.dst);
            if let Rule::Apply(operator, operands) = &def.rule
                && !dropped[class]
                && self.extend(class, model.preds[def.dst].is_bool, *operator, operands)
                && !std::mem::replace(&mut queued[class], true)
            {
                queue.push_back(class);
            }
        }
    }

    /// Gives each class that is `wanted` what is copied into it from outside.
    fn seed(&mut self, model: &Model, wanted: impl Fn(usize) -> bool) {
        for def in &model.defs {
            let class = self.class_of(def.dst);
            if !wanted(class) {
                continue;
            }
            let domain = &mut self.domains[class];
            for src in def.rule.copied() {
                match src {
                    Src::Literal(value) => domain.constants.push(*value),
                    Src::Unknown if model.preds[def.dst].is_bool => domain.constants.extend([0, 1]),
                    Src::Unknown => domain.unknown = true,
                    Src::Pred(_) => {}
                }
            }
        }
        for domain in &mut self.domains {
            domain.constants.sort_unstable();
            domain.constants.dedup();
        }
    }

    /// Adds what `operator` can give to the domain of `class`, and says whether that changed it.
    fn extend(&mut self, class: usize, is_bool: bool, operator: Operator, operands: &[Src; 2]) -> bool {
        let old = &self.domains[class];
        if is_bool && old.constants.len() == 2 {
            return false;
        }
        let sources = || operands.iter().filter_map(|src| src.pred()).map(|pred| &self[pred]);
        let opaque = self.is_opaque(operator, operands);
        let mut unknown = opaque || sources().any(|domain| domain.unknown);
        let mut overflowed = sources().any(|domain| domain.overflowed);
        let mut new = SmallVec::<[u64; COMPUTED as usize]>::new();
        let room = usize::from(COMPUTED - old.computed);
        let mut add = |value| {
            let is_new = old.code(value).is_none() && !new.contains(&value);
            let fits = !is_new || new.len() < room;
            new.extend((is_new && fits).then_some(value));
            fits
        };
        if is_bool && (unknown || overflowed) {
            (unknown, overflowed) = (!add(0), !add(1));
        } else if !opaque && !old.overflowed {
            let (left, right) = (self.values(&operands[0]).0, self.values(&operands[1]).0);
            // A division that traps gives no value.
            let mut results =
                left.iter().flat_map(|&a| right.iter().filter_map(move |&b| operator.eval(a, b)));
            overflowed |= !results.all(add);
        }
        let domain = &mut self.domains[class];
        let changed = !new.is_empty() || (unknown && !domain.unknown) || (overflowed && !domain.overflowed);
        (domain.unknown, domain.overflowed) = (domain.unknown || unknown, domain.overflowed || overflowed);
        domain.computed += new.len() as u8;
        for value in new {
            domain.constants.insert(domain.constants.partition_point(|&other| other < value), value);
        }
        changed
    }

    /// The overflowed classes that are worth their first few values, such as `s = s + 1; if s == 3 { s = 0 }`:
    /// a test tells those values apart, and they change in few places, none in a tight loop.
    fn state_numbers(&self, model: &Model, module: &Module) -> impl Iterator<Item = usize> + use<> {
        let candidate = |pred: Pred| self[pred].overflowed && !self[pred].unknown;
        let (mut tested, mut updates) = (vec![false; self.domains.len()], vec![0u8; self.domains.len()]);
        let any = model.preds.keys().any(candidate);
        // A tight loop has no suspension or call.
        let tight = if any { model.cycles(|end| matches!(end, End::Branch(_))) } else { Vec::new() };
        for (index, cycle) in tight.into_iter().enumerate() {
            let (seg, looping) = (Seg::new(index), cycle.is_some());
            for def in &model.defs[span(&model.segs[seg].defs)] {
                match def.rule {
                    Rule::Apply(
                        operator @ Operator::Compare(..),
                        operands @ ([Src::Pred(pred), Src::Literal(_)] | [Src::Literal(_), Src::Pred(pred)]),
                    ) if candidate(pred) && !self.is_opaque(operator, &operands) => {
                        let (left, right) = (self.values(&operands[0]).0, self.values(&operands[1]).0);
                        let mut results =
                            left.iter().flat_map(|&a| right.iter().map(move |&b| operator.eval(a, b)));
                        let first = results.next();
                        tested[self.class_of(pred)] |= results.any(|result| Some(result) != first);
                    }
                    Rule::Apply(..) => {
                        let count = &mut updates[self.class_of(def.dst)];
                        *count = count.saturating_add(if looping { u8::MAX } else { 1 });
                    }
                    _ => {}
                }
            }
            if let Some(pred) = model.selector(seg).filter(|&pred| candidate(pred)) {
                tested[self.class_of(pred)] |= Test::new(model, self, module, seg, pred).cases.len() > 2;
            }
        }
        (0..tested.len()).filter(move |&class| tested[class] && updates[class] <= STATE_UPDATES)
    }
}

/// The part of each of `len` items once each of `pairs` shares one, and how many parts there are.
pub(super) fn partition(len: usize, pairs: impl Iterator<Item = (usize, usize)>) -> (Vec<u32>, usize) {
    let (mut parts, mut numbers, mut count) = (UnionFind::<u32>::new(len), vec![None; len], 0);
    for (a, b) in pairs {
        parts.union(a as u32, b as u32);
    }
    let number = |leader: u32| {
        count += usize::from(numbers[leader as usize].is_none());
        *numbers[leader as usize].get_or_insert(count as u32 - 1)
    };
    (parts.into_labeling().into_iter().map(number).collect(), count)
}
