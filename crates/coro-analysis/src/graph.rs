//! The executable code of all scopes, as one graph.

use std::ops::Range;

use serde::Serialize;
use xir_core::entity::PrimaryMap;
use xir_core::{Block, Func, Token};

xir_core::id! {
    /// A [`Segment`] together with all that can follow it before the step ends.
    ///
    /// Owners reach the same node exactly if their arms agree from there on, so a node that several
    /// owners reach starts a tail that they can share.
    pub Node, "n"
}

/// Straight-line code: a block, or the part of one before, between or after its calls of a `coro`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[non_exhaustive]
pub struct Segment {
    /// Its function.
    pub func: Func,
    /// Its block.
    pub block: Block,
    /// The index of its first instruction. Unless that is 0, the one before is the call that returns here.
    pub start: u32,
    /// The index of the call that ends it, or the number of instructions if the terminator does.
    pub end: u32,
    /// It stands for no code, but for the choice of a table's entry or for the host's call of a recursive root. It is
    /// then empty, and placed at the start of a function that it leads to. See
    /// [`crate::Certificate::calls_are_static`].
    pub stub: bool,
}

impl Segment {
    /// The indices of its instructions, without the calls around it.
    pub fn insts(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// Where an executable arm leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub enum Target {
    /// On within the scope.
    Node(Node),
    /// Into a `resume`, whose token becomes the owner. It may be the owner already: that is a loop back to
    /// the start of the scope, and not a transition.
    Resume(Token),
}

/// An executable way out of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[non_exhaustive]
pub struct Arm {
    /// Its position in [`xir_core::Term::edges`]. See [`Exit`] for the arms of calls and returns.
    pub index: u32,
    /// Where it leads.
    pub to: Target,
}

impl Arm {
    /// The node that it leads to, unless it enters a `resume`.
    pub fn node(self) -> Option<Node> {
        if let Target::Node(node) = self.to { Some(node) } else { None }
    }
}

/// How a node ends, and what its [`Graph::arms`] are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub enum Exit {
    /// `jump`, `br` or `switch`. It has at least one arm; a single one is a plain jump.
    Branch,
    /// `suspend`. No arms.
    Suspend(Token),
    /// A call of a `coro`. Arm 0 enters the callee. Arm 1 is the segment after the call, and is there only
    /// if this call can return within the step.
    Call,
    /// `ret` from a call that was made in this step. No arms: it goes to arm 1 of that [`Exit::Call`].
    Return,
    /// `ret` from a call that was made in an earlier step. It has an arm to the segment after each call
    /// that can be waiting.
    Unwind,
    /// `ret` from the root. No arms.
    Finish,
    /// `trap`. No arms.
    Trap,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct NodeData {
    pub(crate) segment: Segment,
    pub(crate) called: bool,
    pub(crate) exit: Exit,
    /// It ends in a call that never reaches a token.
    pub(crate) immediate: bool,
    pub(crate) arms: Range<u32>,
}

/// Every node that some owner can reach. An owner's scope is what its start reaches by [`Self::successors`].
///
/// A scope has at most one node for each segment and value of [`Self::is_called`].
/// The accessors panic on a node of another graph.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Graph {
    pub(crate) nodes: PrimaryMap<Node, NodeData>,
    pub(crate) arms: Vec<Arm>,
    /// Where each strongly connected component ends. Its nodes are consecutive.
    pub(crate) components: Vec<u32>,
}

impl Graph {
    /// Every node. A node's successors come before it, but for those on a cycle with it.
    pub fn nodes(&self) -> impl DoubleEndedIterator<Item = Node> + ExactSizeIterator + use<> {
        self.nodes.keys()
    }

    /// The code of `node`.
    #[inline]
    pub fn segment(&self, node: Node) -> Segment {
        self.nodes[node].segment
    }

    /// Whether its function was called in this step. If not, it is the root or was waiting when the step began.
    #[inline]
    pub fn is_called(&self, node: Node) -> bool {
        self.nodes[node].called
    }

    /// How `node` ends.
    #[inline]
    pub fn exit(&self, node: Node) -> Exit {
        self.nodes[node].exit
    }

    /// Its executable arms, by rising index.
    #[inline]
    pub fn arms(&self, node: Node) -> &[Arm] {
        let arms = &self.nodes[node].arms;
        &self.arms[arms.start as usize..arms.end as usize]
    }

    /// The nodes that its arms lead to.
    #[inline]
    pub fn successors(&self, node: Node) -> impl Iterator<Item = Node> {
        self.arms(node).iter().filter_map(|arm| arm.node())
    }

    /// The strongly connected components, each after all that it leads to.
    pub(crate) fn components(&self) -> impl Iterator<Item = impl Iterator<Item = Node> + Clone> {
        let starts = [&0].into_iter().chain(&self.components);
        starts.zip(&self.components).map(|(&start, &end)| (start..end).map(Node::from_u32))
    }

    /// The nodes that `start` reaches, itself first. The cost is in proportion to their number.
    pub fn reach(&self, start: Node) -> Vec<Node> {
        let mut seen = hashbrown::HashSet::<Node>::from_iter([start]);
        let (mut order, mut next) = (vec![start], 0);
        while let Some(&node) = order.get(next) {
            order.extend(self.successors(node).filter(|&to| seen.insert(to)));
            next += 1;
        }
        order
    }
}
