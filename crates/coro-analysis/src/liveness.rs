//! Where each predicate dies, over all raw successors.
//!
//! A predicate dies at a definition if that reads or writes it and it is not live afterwards, and on a link
//! if it is live at the end of the segment but not on that link. A selector lives until its links are chosen.
//! Each predicate is traced backward from its uses, so the cost is the size of the live ranges.

use xir_core::cfg::Lists;
use xir_core::entity::{EntityRef, SecondaryMap};

use crate::model::{Model, Pred, Rule, Seg, span};

/// The steps that tracing may take: so many at the start, and so many more for each mention of a predicate.
const BASE_STEPS: usize = 1 << 23;
const STEPS_PER_MENTION: usize = 64;

pub(crate) struct Liveness {
    /// What dies at each definition.
    pub(crate) at_def: Lists<Pred>,
    /// What dies on each link, before the link's definitions.
    pub(crate) at_link: Lists<Pred>,
    /// The first and last definition at which each predicate can be live. `None` for what is passed between
    /// functions or was not traced.
    pub(crate) hulls: SecondaryMap<Pred, Option<(u32, u32)>>,
    /// Some predicate was live too widely to be traced.
    pub(crate) incomplete: bool,
}

/// A predicate's appearance in a *run*: the definitions of a segment, or of a link, which are numbered after
/// the segments. A selector is read at the end of its segment.
#[derive(Clone, Copy)]
struct Mention {
    run: u32,
    at: u32,
    writes: bool,
}

impl Liveness {
    pub(crate) fn of(model: &Model) -> Self {
        let mut tracer = Tracer::new(model);
        let mentions = Lists::from_pairs(model.preds.len(), mentions(model).into_iter());
        let (mut hulls, mut incomplete) = (SecondaryMap::new(), false);
        for (pred, mentions) in model.preds.keys().zip(mentions.iter()).filter(|(_, all)| !all.is_empty()) {
            hulls[pred] = tracer.trace(pred, mentions);
            incomplete |= hulls[pred].is_none();
        }
        let released = model.defs.iter().enumerate().filter(|(_, def)| def.rule == Rule::Release);
        tracer.at_def.extend(released.map(|(at, def)| (at, def.dst)));
        let at_def = Lists::from_pairs(model.defs.len(), tracer.at_def.into_iter());
        let at_link = Lists::from_pairs(model.links.len(), tracer.at_link.into_iter());
        Self { at_def, at_link, hulls, incomplete }
    }

    /// Whether `pred` has its variables at definition `at`. Elsewhere they may be another's, and a
    /// definition of it, which is dead, must be skipped.
    pub(crate) fn holds(&self, pred: Pred, at: usize) -> bool {
        self.hulls[pred].is_none_or(|(start, end)| (start..=end).contains(&(at as u32)))
    }
}

/// Every mention of a predicate that varies within one function, in the order of execution within each run.
fn mentions(model: &Model) -> Vec<(usize, Mention)> {
    let mut all = Vec::new();
    let mut add = |pred: Pred, run: usize, at, writes| {
        if !model.preds[pred].passed && model.domains[pred].width() > 0 {
            all.push((pred.index(), Mention { run: run as u32, at, writes }));
        }
    };
    let runs = model.segs.values().map(|seg| &seg.defs).chain(model.links.iter().map(|link| &link.defs));
    for (run, defs) in runs.enumerate() {
        for (def, at) in model.defs[span(defs)].iter().zip(defs.start..) {
            def.rule.uses().for_each(|pred| add(pred, run, at, false));
            add(def.dst, run, at, true);
        }
        if let Some(selector) = (run < model.segs.len()).then(|| model.selector(Seg::new(run))).flatten() {
            add(selector, run, defs.end, false);
        }
    }
    all
}

/// For each run, the last predicate that was found to be so, plus one.
#[derive(Clone, Copy, Default)]
struct Marks {
    written: u32,
    live_in: u32,
    live_out: u32,
}

struct Tracer<'a> {
    model: &'a Model,
    /// The runs that lead to each run.
    before: Lists<u32>,
    marks: Vec<Marks>,
    /// The runs at whose end the predicate is live.
    ends: Vec<u32>,
    stack: Vec<u32>,
    steps: usize,
    at_def: Vec<(usize, Pred)>,
    at_link: Vec<(usize, Pred)>,
}

impl<'a> Tracer<'a> {
    fn new(model: &'a Model) -> Self {
        let segs = model.segs.len();
        let runs = if model.defs.is_empty() { 0 } else { segs + model.links.len() };
        let edges = (0..segs.min(runs)).map(Seg::new).flat_map(|seg| {
            let around = move |link: usize| {
                [(segs + link, seg.as_u32()), (model.links[link].to.index(), (segs + link) as u32)]
            };
            span(&model.segs[seg].links).flat_map(around)
        });
        Self {
            model,
            before: Lists::from_pairs(runs, edges),
            marks: vec![Marks::default(); runs],
            ends: Vec::new(),
            stack: Vec::new(),
            steps: BASE_STEPS,
            at_def: Vec::new(),
            at_link: Vec::new(),
        }
    }

    fn defs(&self, run: u32) -> &'a std::ops::Range<u32> {
        match (run as usize).checked_sub(self.model.segs.len()) {
            Some(link) => &self.model.links[link].defs,
            None => &self.model.segs[Seg::from_u32(run)].defs,
        }
    }

    fn links(&self, run: u32) -> std::ops::Range<usize> {
        self.model.segs.get(Seg::from_u32(run)).map_or(0..0, |seg| span(&seg.links))
    }

    /// Records the deaths of `pred` and gives its hull, unless the steps run out.
    fn trace(&mut self, pred: Pred, mentions: &[Mention]) -> Option<(u32, u32)> {
        let mark = pred.as_u32() + 1;
        self.steps += STEPS_PER_MENTION * mentions.len();
        self.stack.clear();
        self.ends.clear();
        let mut hull = (u32::MAX, 0);
        for mention in mentions {
            let marks = &mut self.marks[mention.run as usize];
            if mention.writes {
                marks.written = mark;
            } else if marks.written != mark && std::mem::replace(&mut marks.live_in, mark) != mark {
                self.stack.push(mention.run);
            }
        }
        while let Some(run) = self.stack.pop() {
            hull.0 = hull.0.min(self.defs(run).start);
            for at in 0..self.before[run as usize].len() {
                let earlier = self.before[run as usize][at];
                self.steps = self.steps.checked_sub(1)?;
                if self.reach_end(earlier, mark)? {
                    hull.1 = hull.1.max(self.defs(earlier).end);
                    let marks = &mut self.marks[earlier as usize];
                    if marks.written != mark && std::mem::replace(&mut marks.live_in, mark) != mark {
                        self.stack.push(earlier);
                    }
                }
            }
        }
        for mention in mentions {
            if mention.at == self.defs(mention.run).end {
                self.reach_end(mention.run, mark)?;
            }
        }
        self.record_deaths(pred, mark, mentions, &mut hull);
        Some(hull)
    }

    /// Marks the end of `run` live, and says whether that is news.
    fn reach_end(&mut self, run: u32, mark: u32) -> Option<bool> {
        let news = std::mem::replace(&mut self.marks[run as usize].live_out, mark) != mark;
        if news {
            self.ends.push(run);
            let cost = self.links(run).len().saturating_sub(1);
            self.steps = self.steps.checked_sub(cost)?;
        }
        Some(news)
    }

    /// Also stretches `hull` over the mentions, but for definitions that nothing reads.
    fn record_deaths(&mut self, pred: Pred, mark: u32, mentions: &[Mention], hull: &mut (u32, u32)) {
        let segs = self.model.segs.len();
        for &run in &self.ends {
            let dead = self.links(run).filter(|link| self.marks[segs + link].live_in != mark);
            self.at_link.extend(dead.map(|link| (link, pred)));
        }
        for run in mentions.chunk_by(|a, b| a.run == b.run) {
            let mut live = self.marks[run[0].run as usize].live_out == mark;
            for def in run.chunk_by(|a, b| a.at == b.at).rev() {
                if !live {
                    self.at_def.push((def[0].at as usize, pred));
                }
                if live || !def[0].writes {
                    *hull = (hull.0.min(def[0].at), hull.1.max(def[0].at));
                }
                live = !def[0].writes;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Src;

    fn analyse(body: &str) -> (Model, Liveness) {
        let module =
            xir_core::Module::parse(&format!("xir 1\ncoro @main(%a: bool, %n: i32) {{\n{body}\n}}")).unwrap();
        let model = Model::new(&crate::model::Routines::new(&module, module.func("main").unwrap()).unwrap());
        let liveness = Liveness::of(&model);
        (model, liveness)
    }

    #[test]
    fn a_use_that_is_also_the_definition_stays_live() {
        let (model, live) =
            analyse("start:\njump head(%a)\nhead(%x: bool):\nbr %x, head(%x), done\ndone:\nret");
        let at = model.defs.iter().position(|def| def.rule == Rule::Copy(Src::Pred(def.dst))).unwrap();
        let x = model.defs[at].dst;
        assert_eq!(live.at_def[at], []);
        let [back, exit] = [1, 2].map(|link| &live.at_link[link]);
        assert_eq!((back, exit), (&[][..], &[x][..]));
    }

    #[test]
    fn a_definition_that_is_never_used_dies_at_once() {
        let (model, live) = analyse(
            "start:\n%slot = alloca bool\nstore bool %slot, %a\n%x = load bool %slot\nstore bool %slot, true
             br %x, done, done\ndone:\nret",
        );
        let at = model.defs.iter().position(|def| def.rule == Rule::Copy(Src::Literal(1))).unwrap();
        let slot = model.defs[at].dst;
        assert_eq!(live.at_def[at], [slot]);
        assert_eq!(live.at_def[at - 1], [slot], "the load reads the old value for the last time");
        assert!(!live.at_def[at - 2].contains(&slot));
    }

    #[test]
    fn liveness_flows_through_a_successor_that_cannot_run() {
        let (model, live) = analyse("start:\nbr true, done, never\nnever:\nbr %a, done, done\ndone:\nret");
        let a = model.defs[0].dst;
        assert_eq!(live.at_def[0], []);
        assert_eq!((&live.at_link[0], &live.at_link[1]), (&[a][..], &[][..]));
    }

    #[test]
    fn an_operand_dies_at_its_last_use_and_not_before() {
        let (model, live) =
            analyse("start:\n%x = not bool %a\n%y = xor bool %x, %a\nbr %y, done, done\ndone:\nret");
        let [a, x, y] = [0, 1, 2].map(|at| model.defs[at].dst);
        assert_eq!((&live.at_def[1], &live.at_def[2]), (&[][..], &[a, x][..]));
        assert_eq!((&live.at_link[0], &live.at_link[1]), (&[y][..], &[y][..]));
    }
}
