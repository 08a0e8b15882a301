//! The certificate's nodes, grouped by the code that they run.

use coro_analysis::{Certificate, Exit, Graph, Node, Owner, Segment};
use xir_core::cfg::Lists;
use xir_core::entity::{EntityRef, PrimaryMap, SecondaryMap};
use xir_core::{Block, Func, Module, Op, Token};

use crate::dataflow::{self, Problem, Sets};
use crate::routine::{Arms, RoutineId, Version};
use crate::set::Set;

/// A chain of single calls is cut at this depth. Spliced, each of its tokens would list all its callers' values.
const SPLICE_DEPTH: u32 = 16;

xir_core::id! {
    /// An executable [`Segment`]. Those of a function are consecutive and in source order.
    pub(crate) Seg, "seg"
}

/// Numbers for owners: 0 for `entry`, then the tokens that suspend, then those that only transfers enter.
#[derive(Clone, Debug)]
pub struct Numbers {
    numbers: SecondaryMap<Token, u32>,
    /// The tokens whose suspension can run, from number 1.
    pub suspending: Vec<Token>,
}

impl Numbers {
    /// Numbers the owners of `certificate`.
    pub fn new(certificate: &Certificate) -> Self {
        let tokens = certificate.owners().filter_map(|owner| match owner {
            Owner::Entry => None,
            Owner::Token(token) => Some(token),
        });
        let (suspending, entered): (Vec<_>, Vec<_>) = tokens.partition(|&token| certificate.suspends(token));
        let mut numbers = SecondaryMap::new();
        suspending.iter().chain(&entered).zip(1..).for_each(|(&token, number)| numbers[token] = number);
        Self { numbers, suspending }
    }

    /// The number of `token`.
    pub fn token(&self, token: Token) -> u32 {
        self.numbers[token]
    }

    /// The number of `owner`.
    pub fn owner(&self, owner: Owner) -> u32 {
        match owner {
            Owner::Entry => 0,
            Owner::Token(token) => self.token(token),
        }
    }
}

/// The executable code of the root and of the `coro`s that it calls.
pub(crate) struct Code<'a> {
    pub(crate) module: &'a Module,
    pub(crate) certificate: &'a Certificate,
    pub(crate) graph: &'a Graph,
    pub(crate) numbers: Numbers,
    pub(crate) segments: PrimaryMap<Seg, Segment>,
    pub(crate) seg_of: SecondaryMap<Node, u32>,
    nodes: Lists<Node>,
    spans: SecondaryMap<Func, (u32, u32)>,
    /// For each function, the segments that end by calling it.
    sites: Lists<Seg>,
    /// How deep each function is spliced into its routine.
    depths: SecondaryMap<Func, u32>,
    /// Each routine's functions: its own, then those spliced into it, callers first.
    pub(crate) routines: PrimaryMap<RoutineId, Vec<Func>>,
    routine_of: SecondaryMap<Func, u32>,
    /// Each function's first block in its routine.
    first_block: SecondaryMap<Func, u32>,
    /// Who reaches each node. Empty if nothing depends on it.
    owners: Vec<Set>,
}

impl<'a> Code<'a> {
    pub(crate) fn new(module: &'a Module, certificate: &'a Certificate) -> Self {
        let graph = certificate.graph();
        let mut sorted: Vec<_> = graph.nodes().map(|node| (key(graph.segment(node)), node)).collect();
        sorted.sort_unstable();
        let mut code = Self {
            module,
            certificate,
            graph,
            numbers: Numbers::new(certificate),
            segments: PrimaryMap::new(),
            seg_of: SecondaryMap::new(),
            nodes: Lists::default(),
            spans: SecondaryMap::new(),
            sites: Lists::default(),
            depths: SecondaryMap::new(),
            routines: PrimaryMap::new(),
            routine_of: SecondaryMap::new(),
            first_block: SecondaryMap::new(),
            owners: Vec::new(),
        };
        for same in sorted.chunk_by(|a, b| a.0 == b.0) {
            let segment = graph.segment(same[0].1);
            let seg = code.segments.push(segment).as_u32();
            let span = &mut code.spans[segment.func];
            *span = (if span.1 == 0 { seg } else { span.0 }, seg + 1);
            same.iter().for_each(|&(_, node)| code.seg_of[node] = seg);
            code.nodes.push(same.iter().map(|&(_, node)| node));
        }
        let calls: Vec<_> =
            code.segments.keys().filter_map(|seg| Some((code.callee(seg)?.index(), seg))).collect();
        code.sites = Lists::from_pairs(module.funcs.len(), calls.into_iter());
        code.group();
        if code.routines.len() > 1 || code.segments.keys().any(|seg| code.is_divided(seg)) {
            code.owners = code.spread_owners();
        }
        code
    }

    /// Puts each function that has one call site into the routine of its caller.
    fn group(&mut self) {
        let mut blocks = Vec::new();
        for &func in self.certificate.coros() {
            if let &[site] = &self.sites[func.index()] {
                self.depths[func] = (self.depths[self.segments[site].func] + 1) % SPLICE_DEPTH;
            }
            let routine = match self.sole_site(func) {
                Some(site) => self.routine_of(self.segments[site].func),
                None => self.routines.push(Vec::new()),
            };
            blocks.resize(self.routines.len(), 0);
            self.routines[routine].push(func);
            self.routine_of[func] = routine.as_u32();
            self.first_block[func] = blocks[routine.index()];
            blocks[routine.index()] += self.segs(func).len() as u32;
        }
    }

    fn spread_owners(&self) -> Vec<Set> {
        let succs: Lists<Node> = self.graph.nodes().map(|node| self.graph.successors(node)).collect();
        let edges =
            self.graph.nodes().flat_map(|from| succs[from.index()].iter().map(move |to| (to.index(), from)));
        let mut reach = Reach {
            preds: Lists::from_pairs(succs.len(), edges.collect::<Vec<_>>().into_iter()),
            starts: Sets::new(),
        };
        for owner in self.certificate.owners() {
            if let Some(start) = self.certificate.start(owner) {
                reach.starts[start].insert(self.numbers.owner(owner));
            }
        }
        let owners = dataflow::solve(&succs, &reach);
        self.graph.nodes().map(|node| owners[node].clone()).collect()
    }

    pub(crate) fn segs(&self, func: Func) -> impl ExactSizeIterator<Item = Seg> + use<> {
        (self.spans[func].0..self.spans[func].1).map(Seg::from_u32)
    }

    pub(crate) fn nodes(&self, seg: Seg) -> &[Node] {
        &self.nodes[seg.index()]
    }

    pub(crate) fn exit(&self, seg: Seg) -> Exit {
        self.graph.exit(self.nodes(seg)[0])
    }

    /// The first segment of `block`, if that is executable.
    pub(crate) fn head(&self, func: Func, block: Block) -> Option<Seg> {
        let (first, end) = self.spans[func];
        let segments = &self.segments.as_values_slice()[first as usize..end as usize];
        let at = segments.binary_search_by_key(&(func, block, 0), |&segment| key(segment)).ok()?;
        Some(Seg::new(first as usize + at))
    }

    /// The segment after the call that ends `site`, if that call can return.
    pub(crate) fn after(&self, site: Seg) -> Option<Seg> {
        let (call, next) = (self.segments[site], Seg::new(site.index() + 1));
        (key(*self.segments.get(next)?) == (call.func, call.block, call.end + 1)).then_some(next)
    }

    /// The `coro` whose call ends `seg`.
    pub(crate) fn callee(&self, seg: Seg) -> Option<Func> {
        let Segment { func, block, end, .. } = self.segments[seg];
        match &self.module.funcs[func].blocks[block].insts.get(end as usize)?.op {
            Op::Call(call) => Some(call.callee),
            _ => None,
        }
    }

    /// The call site of a function that is spliced into its caller.
    pub(crate) fn sole_site(&self, func: Func) -> Option<Seg> {
        (self.depths[func] > 0).then(|| self.sites[func.index()][0])
    }

    pub(crate) fn routine_of(&self, func: Func) -> RoutineId {
        RoutineId::from_u32(self.routine_of[func])
    }

    /// The block that `seg` becomes in its routine.
    pub(crate) fn block(&self, seg: Seg) -> Block {
        let func = self.segments[seg].func;
        Block::from_u32(self.first_block[func] + seg.as_u32() - self.spans[func].0)
    }

    fn arms_of(&self, node: Node) -> impl Iterator<Item = u32> {
        self.graph.arms(node).iter().map(|arm| arm.index)
    }

    /// The arms that any owner takes at the branch that ends `seg`.
    pub(crate) fn arms(&self, seg: Seg) -> Arms {
        sorted(self.nodes(seg).iter().flat_map(|&node| self.arms_of(node)).collect())
    }

    fn is_divided(&self, seg: Seg) -> bool {
        let differ = |pair: &[Node]| !self.arms_of(pair[0]).eq(self.arms_of(pair[1]));
        self.exit(seg) == Exit::Branch && self.nodes(seg).windows(2).any(differ)
    }

    /// The owners' choices at the end of `seg`, if they differ, and whether one owner chooses in two ways:
    /// that happens where it runs a function both as resumed and as called afresh.
    pub(crate) fn versions(&self, seg: Seg) -> (Vec<Version>, bool) {
        if !self.is_divided(seg) {
            return (Vec::new(), false);
        }
        let of_node = |node: &Node| self.owners[node.index()].iter().zip(std::iter::repeat(*node));
        let mut pairs: Vec<_> = self.nodes(seg).iter().flat_map(of_node).collect();
        pairs.sort_unstable();
        let (mut choices, mut mixed) = (Vec::new(), false);
        for same in pairs.chunk_by(|a, b| a.0 == b.0) {
            let arms = sorted(same.iter().flat_map(|&(_, node)| self.arms_of(node)).collect());
            mixed |= same.iter().any(|&(_, node)| self.graph.arms(node).len() != arms.len());
            choices.push((arms, same[0].0));
        }
        choices.sort_unstable();
        let version = |same: &[(Arms, u32)]| Version {
            arms: same[0].0.clone(),
            owners: same.iter().map(|choice| choice.1).collect(),
        };
        let mut versions: Vec<_> = choices.chunk_by(|a, b| a.0 == b.0).map(version).collect();
        versions.sort_by_cached_key(|version| version.owners.len());
        (versions, mixed)
    }

    fn owners(&self, nodes: impl IntoIterator<Item = Node>) -> Set {
        let mut all = Set::default();
        nodes.into_iter().filter_map(|node| self.owners.get(node.index())).for_each(|set| _ = all.unite(set));
        all
    }

    /// The owners that can leave any of `funcs` by `exit`.
    fn leaving(&self, funcs: &[Func], exit: Exit) -> Set {
        let nodes = funcs.iter().flat_map(|&func| self.segs(func)).flat_map(|seg| self.nodes(seg)).copied();
        self.owners(nodes.filter(|&node| self.graph.exit(node) == exit))
    }

    /// The owners that can return from a function that was waiting when their step began.
    pub(crate) fn unwinders(&self) -> Set {
        self.leaving(self.certificate.coros(), Exit::Unwind)
    }

    /// The segments after calls of `func` that shared code could return to with an owner which the certificate
    /// does not have there, each with the owners that it does have.
    pub(crate) fn strict_returns(&self, func: Func, unwinders: &Set) -> Vec<(Seg, Set)> {
        let [returning, mut unwinding] = [Exit::Return, Exit::Unwind].map(|exit| self.leaving(&[func], exit));
        // After a call, the code cannot tell an owner that made it from the same one resumed within it.
        if self.segs(func).any(|seg| self.callee(seg).is_some()) {
            let mut mistaken = returning.clone();
            mistaken.intersect(unwinders);
            unwinding.unite(&mistaken);
        }
        let strict = |&site: &Seg| {
            let after = self.after(site)?;
            let admitted = self.owners(self.nodes(after).iter().copied());
            let mut arriving = self.owners(self.nodes(site).iter().copied());
            arriving.intersect(&returning);
            (!arriving.is_within(&admitted) || !unwinding.is_within(&admitted)).then_some((after, admitted))
        };
        self.sites[func.index()].iter().filter_map(strict).collect()
    }
}

/// Carries each owner from its start.
struct Reach {
    preds: Lists<Node>,
    starts: Sets<Node>,
}

impl Problem<Node> for Reach {
    const BACKWARD: bool = false;

    fn transfer(&self, node: Node, owners: &Sets<Node>) -> Set {
        let mut set = self.starts[node].clone();
        self.preds[node.index()].iter().for_each(|&pred| _ = set.unite(&owners[pred]));
        set
    }

    fn stops(&self, _: Node, _: &mut Set) {}
}

fn key(segment: Segment) -> (Func, Block, u32) {
    (segment.func, segment.block, segment.start)
}

fn sorted(mut arms: Arms) -> Arms {
    arms.sort_unstable();
    arms.dedup();
    arms
}
