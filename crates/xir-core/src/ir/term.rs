//! Terminators and their edges.

use smallvec::SmallVec;

use super::{Block, Suspend, Token, TrapKind, Value, Yield};

/// A way out of a block.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Edge {
    /// The block entered.
    pub to: Block,
    /// Its parameters' new values, assigned all at once.
    pub args: SmallVec<[Value; 4]>,
}

impl Edge {
    /// An edge that passes `args` to `to`.
    pub fn new(to: Block, args: impl IntoIterator<Item = Value>) -> Self {
        Self { to, args: args.into_iter().collect() }
    }
}

impl From<Block> for Edge {
    fn from(to: Block) -> Self {
        Self { to, args: SmallVec::new() }
    }
}

/// How a block ends.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Term {
    /// `jump`.
    Jump(Edge),
    /// `br`: the first edge if the `bool` is true, else the second.
    Br(Value, [Edge; 2]),
    /// `switch`.
    Switch(Switch),
    /// `ret`, with one value for each result.
    Ret(SmallVec<[Value; 4]>),
    /// `trap KIND CODE`.
    Trap(TrapKind, u32),
    /// `suspend`.
    Suspend(Box<Suspend>),
    /// `yield`.
    Yield(Box<Yield>),
    /// `throw`, with an `i64`.
    Throw(Value),
}

impl Term {
    /// The token of a `suspend` or a `yield`.
    #[inline]
    pub fn token(&self) -> Option<Token> {
        match self {
            Self::Suspend(suspend) => Some(suspend.token),
            Self::Yield(yielding) => Some(yielding.token),
            _ => None,
        }
    }

    /// The token of a `suspend` or a `yield`, to change.
    #[doc(hidden)]
    pub fn token_mut(&mut self) -> Option<&mut Token> {
        match self {
            Self::Suspend(suspend) => Some(&mut suspend.token),
            Self::Yield(yielding) => Some(&mut yielding.token),
            _ => None,
        }
    }

    /// The ways out. An edge's position here is its *arm*; a suspension has one, to its `resume`.
    #[inline]
    pub fn edges(&self) -> &[Edge] {
        match self {
            Self::Jump(edge) => std::slice::from_ref(edge),
            Self::Br(_, edges) => edges,
            Self::Switch(switch) => &switch.edges,
            Self::Suspend(suspend) => std::slice::from_ref(&suspend.resume),
            Self::Yield(yielding) => std::slice::from_ref(&yielding.resume),
            Self::Ret(_) | Self::Trap(..) | Self::Throw(_) => &[],
        }
    }

    /// The ways out, to change.
    #[inline]
    pub fn edges_mut(&mut self) -> &mut [Edge] {
        match self {
            Self::Jump(edge) => std::slice::from_mut(edge),
            Self::Br(_, edges) => edges,
            Self::Switch(switch) => &mut switch.edges,
            Self::Suspend(suspend) => std::slice::from_mut(&mut suspend.resume),
            Self::Yield(yielding) => std::slice::from_mut(&mut yielding.resume),
            Self::Ret(_) | Self::Trap(..) | Self::Throw(_) => &mut [],
        }
    }

    /// Visits its own operands, without the edges' arguments.
    #[inline]
    pub fn each_operand(&self, mut visit: impl FnMut(Value)) {
        match self {
            Self::Br(value, _) | Self::Switch(Switch { value, .. }) | Self::Throw(value) => visit(*value),
            Self::Ret(values) => values.iter().copied().for_each(visit),
            Self::Yield(yielding) => yielding.values.iter().copied().for_each(visit),
            Self::Suspend(suspend) => {
                suspend.exports.iter().for_each(|export| visit(export.value));
                suspend.extensions.iter().flat_map(|ext| &ext.bindings).for_each(|bound| visit(bound.value));
            }
            Self::Jump(_) | Self::Trap(..) => {}
        }
    }

    /// Visits its own operands, then the edges' arguments.
    #[inline]
    pub fn each_use(&self, mut visit: impl FnMut(Value)) {
        self.each_operand(&mut visit);
        for edge in self.edges() {
            for &arg in &edge.args {
                visit(arg);
            }
        }
    }

    /// Replaces every value that [`Self::each_use`] visits, in that order.
    #[inline]
    pub fn map_uses(&mut self, mut map: impl FnMut(Value) -> Value) {
        let mut set = |value: &mut Value| *value = map(*value);
        match self {
            Self::Br(value, _) | Self::Switch(Switch { value, .. }) | Self::Throw(value) => set(value),
            Self::Ret(values) => values.iter_mut().for_each(&mut set),
            Self::Yield(yielding) => yielding.values.iter_mut().for_each(&mut set),
            Self::Suspend(suspend) => {
                suspend.exports.iter_mut().for_each(|export| set(&mut export.value));
                let bindings = suspend.extensions.iter_mut().flat_map(|ext| &mut ext.bindings);
                bindings.for_each(|bound| set(&mut bound.value));
            }
            Self::Jump(_) | Self::Trap(..) => {}
        }
        for edge in self.edges_mut() {
            for arg in &mut edge.args {
                set(arg);
            }
        }
    }
}

/// A choice among edges by an integer. Arm 0 is the default, and arm `k + 1` belongs to case `k`.
#[derive(Clone, Debug, PartialEq)]
pub struct Switch {
    /// The selector.
    pub value: Value,
    cases: Vec<u64>,
    edges: Vec<Edge>,
}

impl Switch {
    /// A switch whose cases are given as zero-extended bits.
    pub fn new(value: Value, default: Edge, cases: impl IntoIterator<Item = (u64, Edge)>) -> Self {
        let mut parts = (Vec::new(), vec![default]);
        parts.extend(cases);
        Self { value, cases: parts.0, edges: parts.1 }
    }

    /// The cases' values, zero-extended.
    pub fn cases(&self) -> &[u64] {
        &self.cases
    }

    /// The default edge, then one for each case.
    pub fn edges(&self) -> &[Edge] {
        &self.edges
    }

    /// The arm taken for a selector of `bits`, found by a linear search.
    pub fn arm(&self, bits: u64) -> usize {
        self.cases.iter().position(|&case| case == bits).map_or(0, |case| case + 1)
    }
}
