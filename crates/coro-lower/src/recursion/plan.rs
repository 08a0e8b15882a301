//! What each site of one function keeps, and where in its record.

use xir_core::cfg::{Cfg, Dominators, Loops};
use xir_core::entity::{EntitySet, SecondaryMap};
use xir_core::{Function, Shape, Shapes, Type, Value, limits};

use super::sites::Site;
use super::tree::{self, NodeId, Target, Tree};
use super::{RECORD_HEADER, live};
use crate::Error;
use crate::program::set_of;

pub(super) struct Plan {
    pub(super) cfg: Cfg,
    pub(super) dominators: Dominators,
    pub(super) tree: Tree,
    pub(super) places: SecondaryMap<NodeId, Place>,
    /// The leaves of the tree in order, which is that of the sites' numbers.
    pub(super) sites: Vec<(NodeId, Site)>,
    /// The values and slots that some record holds.
    pub(super) saved: EntitySet<Value>,
    /// The parameters that head each record, for the driver to choose buffers by, with their offsets.
    pub(super) tags: Vec<(Value, u32)>,
    /// How many values all the records hold together.
    pub(super) weight: usize,
}

/// Where a node's values lie in a record.
#[derive(Clone, Default)]
pub(super) struct Place {
    pub(super) offsets: Vec<u32>,
    pub(super) end: u32,
}

/// What a record holds for `value`: itself, or the content of its slot.
pub(super) fn held(func: &Function, value: Value) -> Shape {
    match func.values.ty(value) {
        Type::Ref(shape) => shape,
        ty => ty.scalar().expect("a buffer is passed again, not saved").into(),
    }
}

impl Plan {
    /// The plan for `func`, unless none of its `sites` can run. The parameters at `tags` are tags.
    pub(super) fn new(
        func: &mut Function,
        shapes: &mut Shapes,
        sites: &[Site],
        tags: impl Iterator<Item = usize>,
    ) -> Result<Option<Self>, Error> {
        let cfg = Cfg::of(func);
        // Dead code need not obey dominance, and a dead site has no record.
        for block in func.blocks.keys().filter(|&block| !cfg.is_reachable(block)) {
            func.blocks[block] = Default::default();
        }
        let sites: Vec<Site> = sites.iter().copied().filter(|site| cfg.is_reachable(site.resume)).collect();
        if sites.is_empty() {
            return Ok(None);
        }
        live::rematerialise_refs(func, &cfg);

        let tags: Vec<(Value, u32)> =
            tags.map(|at| func.params[at]).zip((RECORD_HEADER..).step_by(4)).collect();
        let passed_again = func.params.iter().copied().filter(|&param| func.values.scalar(param).is_none());
        let passed_again = set_of(passed_again.chain(tags.iter().map(|tag| tag.0)));
        let (defs, live) = live::at_sites(func, shapes, &cfg, &sites, |value| !passed_again.contains(value))?;
        let dominators = Dominators::new(&cfg);
        let tree = tree::build(&sites, &live, &Loops::new(&cfg, &dominators), &defs);

        let (mut places, mut leaves) = (SecondaryMap::<NodeId, Place>::new(), Vec::new());
        for (node, data) in &tree {
            let start =
                data.parent.map_or(RECORD_HEADER + 4 * tags.len() as u32, |parent| places[parent].end);
            let mut place = Place { offsets: Vec::new(), end: start };
            for shape in data.values.iter().map(|&value| held(func, value)) {
                let offset = place.end.next_multiple_of(shapes.align(shape));
                place.offsets.push(offset);
                place.end = offset + shapes.size(shape);
                if place.end > limits::SLOT_BYTES {
                    return Err(Error::RecordTooLarge(func.name.clone()));
                }
            }
            places[node] = place;
            if let Some(Target::Site(at)) = data.target {
                leaves.push((node, sites[at]));
            }
        }
        let (saved, weight) = (set_of(live.items().iter().copied()), live.items().len());
        Ok(Some(Self { cfg, dominators, tree, places, sites: leaves, saved, tags, weight }))
    }

    /// `leaf` and the nodes above it.
    pub(super) fn path(&self, leaf: NodeId) -> impl Iterator<Item = NodeId> {
        std::iter::successors(Some(leaf), |&node| self.tree[node].parent)
    }

    /// The values of `node`, each with its offset.
    pub(super) fn fields(&self, node: NodeId) -> impl Iterator<Item = (Value, u32)> {
        self.tree[node].values.iter().copied().zip(self.places[node].offsets.iter().copied())
    }
}
