//! The tree by which the sites of one function share the code that saves and restores their values.
//!
//! A record is the values on the path from the root to its site, in that order. The tree follows the loop nest: a
//! value from outside a loop is live at all of that loop's sites or at none, so it is restored once, before the loop.
//! Between two levels of loops it is a trie of the live sets, with the most widely live values first.

use hashbrown::HashMap;
use xir_core::cfg::{Lists, Loops};
use xir_core::entity::{PrimaryMap, SecondaryMap};
use xir_core::{Block, Value};

use super::live::Definitions;
use super::sites::Site;

xir_core::entity::entity_impl!(NodeId);

/// A node of a [`Tree`]. A parent comes before its children, and subtrees are contiguous.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct NodeId(u32);

pub(super) struct Node {
    pub(super) parent: Option<NodeId>,
    pub(super) values: Vec<Value>,
    /// Where the way back goes once those are restored, if not straight to a child.
    pub(super) target: Option<Target>,
    pub(super) children: Vec<NodeId>,
    /// How many sites come before its own.
    pub(super) first_site: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Target {
    /// The site at this place in the list.
    Site(usize),
    /// The loop with this header, in which the children lie.
    Loop(Block),
}

pub(super) type Tree = PrimaryMap<NodeId, Node>;

/// The sites and loops directly inside one loop, each with the values that are restored at that level.
type Level = Vec<(Vec<Value>, Target)>;

/// The tree of the `sites`, at which `live` is live. It is empty if there are none.
pub(super) fn build(sites: &[Site], live: &Lists<Value>, loops: &Loops, defs: &Definitions) -> Tree {
    let mut levels = levels(sites, live, loops, defs);
    let mut tree = Tree::new();
    let mut sites_before = 0;
    // A parent, and the items below it, less the values that their paths already have.
    let mut work: Vec<(Option<NodeId>, Level, usize)> =
        levels.remove(&None).map(|top| (None, top, 0)).into_iter().collect();
    while let Some((parent, mut items, done)) = work.pop() {
        let (first, last) = (&items[0].0[done..], &items[items.len() - 1].0[done..]);
        let shared = first.iter().zip(last).take_while(|(a, b)| a == b).count();
        let target = (items.len() == 1).then(|| items[0].1);
        let id = tree.push(Node {
            parent,
            values: first[..shared].into(),
            target,
            children: Vec::new(),
            first_site: sites_before,
        });
        if let Some(parent) = parent {
            tree[parent].children.push(id);
        }
        match target {
            Some(Target::Site(_)) => sites_before += 1,
            Some(Target::Loop(header)) => {
                work.extend(levels.remove(&Some(header)).map(|inner| (Some(id), inner, 0)))
            }
            None => {
                let done = done + shared;
                while let Some(next) = items.last().map(|item| item.0.get(done).copied()) {
                    let together = items
                        .iter()
                        .rev()
                        .take_while(|item| next.is_some() && item.0.get(done).copied() == next);
                    work.push((Some(id), items.split_off(items.len() - together.count().max(1)), done));
                }
            }
        }
    }
    tree
}

/// The items of the function itself and of each loop that has a site, sorted as the trie needs them.
fn levels(
    sites: &[Site],
    live: &Lists<Value>,
    loops: &Loops,
    defs: &Definitions,
) -> HashMap<Option<Block>, Level> {
    let mut uses = SecondaryMap::<Value, u32>::new();
    live.items().iter().for_each(|&value| uses[value] += 1);
    let mut levels = HashMap::<Option<Block>, Level>::new();
    for (at, site) in sites.iter().enumerate() {
        let (mut rest, mut target) = (live[at].to_vec(), Target::Site(at));
        let mut header = loops.innermost(site.resume);
        loop {
            let inside = |value: &mut Value| {
                header.is_none_or(|header| defs[*value].expand().is_some_and(|def| holds(loops, header, def)))
            };
            let values = rest.extract_if(.., inside).collect();
            let is_new = !levels.contains_key(&header);
            levels.entry(header).or_default().push((values, target));
            let Some(entered) = header.filter(|_| is_new) else { break };
            (target, header) = (Target::Loop(entered), loops.parent(entered));
        }
    }
    let rank = |&value: &Value| (std::cmp::Reverse(uses[value]), value);
    for level in levels.values_mut() {
        level.iter_mut().for_each(|(values, _)| values.sort_unstable_by_key(rank));
        level.sort_unstable_by(|a, b| a.0.iter().map(rank).cmp(b.0.iter().map(rank)).then(a.1.cmp(&b.1)));
    }
    levels
}

/// Whether the loop of `header` holds `block`.
fn holds(loops: &Loops, header: Block, block: Block) -> bool {
    let around = std::iter::successors(loops.innermost(block), |&inner| loops.parent(inner));
    around.take_while(|&inner| loops.depth(inner) >= loops.depth(header)).any(|inner| inner == header)
}
