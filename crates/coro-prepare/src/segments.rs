//! The certificate's nodes, grouped by the code that they run.

use coro_analysis::{Certificate, Exit, Graph, Node, Segment};
use xir_core::cfg::Lists;
use xir_core::entity::{EntityRef, PrimaryMap, SecondaryMap};
use xir_core::{Block, Func, Inst, Op};

use crate::facts::Arms;

xir_core::id! {
    /// An executable [`Segment`]. Those of a function are consecutive and in source order.
    pub(crate) Seg, "seg"
}

/// The executable segments of the root and of the `coro`s that it calls.
pub(crate) struct Segments<'a> {
    pub(crate) certificate: &'a Certificate,
    pub(crate) graph: &'a Graph,
    pub(crate) all: PrimaryMap<Seg, Segment>,
    of_node: SecondaryMap<Node, u32>,
    nodes: Lists<Node>,
    spans: SecondaryMap<Func, (u32, u32)>,
    sites: Lists<Seg>,
}

impl<'a> Segments<'a> {
    pub(crate) fn new(certificate: &'a Certificate) -> Self {
        let graph = certificate.graph();
        let mut sorted: Vec<_> = graph.nodes().map(|node| (key(graph.segment(node)), node)).collect();
        sorted.sort_unstable();
        let (all, of_node, nodes, spans, sites) = Default::default();
        let mut this = Self { certificate, graph, all, of_node, nodes, spans, sites };
        for same in sorted.chunk_by(|a, b| a.0 == b.0) {
            let segment = graph.segment(same[0].1);
            let seg = this.all.push(segment).as_u32();
            let span = &mut this.spans[segment.func];
            *span = (if span.1 == 0 { seg } else { span.0 }, seg + 1);
            same.iter().for_each(|&(_, node)| this.of_node[node] = seg);
            this.nodes.push(same.iter().map(|&(_, node)| node));
        }
        let calls: Vec<_> =
            this.all.keys().filter_map(|seg| Some((this.callee(seg)?.index(), seg))).collect();
        this.sites = Lists::from_pairs(certificate.module().funcs.len(), calls.into_iter());
        this
    }

    pub(crate) fn of(&self, func: Func) -> impl ExactSizeIterator<Item = Seg> + use<> {
        (self.spans[func].0..self.spans[func].1).map(Seg::from_u32)
    }

    pub(crate) fn of_node(&self, node: Node) -> Seg {
        Seg::from_u32(self.of_node[node])
    }

    /// The nodes that run `seg`, ascending.
    pub(crate) fn nodes(&self, seg: Seg) -> &[Node] {
        &self.nodes[seg.index()]
    }

    /// The segments that end by calling `func`.
    pub(crate) fn sites(&self, func: Func) -> &[Seg] {
        &self.sites[func.index()]
    }

    pub(crate) fn exit(&self, seg: Seg) -> Exit {
        self.graph.exit(self.nodes(seg)[0])
    }

    /// The first segment of `block`, if that is executable.
    pub(crate) fn head(&self, func: Func, block: Block) -> Option<Seg> {
        let (first, end) = self.spans[func];
        let segments = &self.all.as_values_slice()[first as usize..end as usize];
        let at = segments.binary_search_by_key(&(func, block, 0), |&segment| key(segment)).ok()?;
        Some(Seg::new(first as usize + at))
    }

    /// The segment after the call that ends `site`, if that call can return.
    pub(crate) fn after(&self, site: Seg) -> Option<Seg> {
        let (call, next) = (self.all[site], Seg::new(site.index() + 1));
        (key(*self.all.get(next)?) == (call.func, call.block, call.end + 1)).then_some(next)
    }

    /// The call of a `coro` that ends `seg`.
    pub(crate) fn call(&self, seg: Seg) -> Option<&'a Inst> {
        let Segment { func, block, end, .. } = self.all[seg];
        self.certificate.module().funcs[func].blocks[block].insts.get(end as usize)
    }

    /// The `coro` whose call ends `seg`.
    pub(crate) fn callee(&self, seg: Seg) -> Option<Func> {
        if let Op::Call(call) = &self.call(seg)?.op { Some(call.callee) } else { None }
    }

    /// The arms that any of `nodes` takes.
    pub(crate) fn arms(&self, nodes: impl IntoIterator<Item = Node>) -> Arms {
        let mut arms: Arms =
            nodes.into_iter().flat_map(|node| self.graph.arms(node)).map(|arm| arm.index).collect();
        arms.sort_unstable();
        arms.dedup();
        arms
    }
}

fn key(segment: Segment) -> (Func, Block, u32) {
    (segment.func, segment.block, segment.start)
}
