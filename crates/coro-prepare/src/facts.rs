//! What the certificate says of the prepared code, as plain data.

use coro_analysis::Segment;
use smallvec::SmallVec;
use xir_analysis::Set;
use xir_analysis::liveness::Vertex;
use xir_core::{Access, Block, Func, Scalar, Token};

xir_core::id! {
    /// A `coro` that is left after inlining. Callers come before their callees.
    pub CoroId, "coro"
}

impl CoroId {
    /// The root.
    pub const ROOT: Self = Self(0);
}

xir_core::id! {
    /// A suspension point of one `coro`.
    pub PointId, "point"
}

/// A suspension point: a `suspend`, or a call of a `coro` that can suspend. Either ends its block.
#[derive(Clone, Copy, Debug)]
pub struct Point {
    /// Its block.
    pub block: Block,
    /// The vertex of the certified paths that follows it, whoever the owner.
    pub next: Vertex,
    /// How many of the earlier points are calls. A selector holds this number.
    pub site_number: u32,
}

/// Positions in [`xir_core::Term::edges`], ascending.
pub type Arms = SmallVec<[u32; 2]>;

/// The arms that some owners take at a branch.
#[derive(Clone, Debug)]
pub struct Version {
    /// The arms.
    pub arms: Arms,
    /// The owners, by number.
    pub owners: Set,
}

/// What is known of one block.
#[derive(Clone, Debug, Default)]
pub struct BlockFacts {
    /// The source code that it was made from, unless a pass added it.
    pub segment: Option<Segment>,
    /// The token that becomes the owner at its start.
    pub owner: Option<Token>,
    /// Whether a transfer enters it.
    pub transferred: bool,
    /// The arms that any owner takes.
    pub arms: Arms,
    /// Who takes which arms, the version with the most owners last. Empty if all agree.
    pub versions: Vec<Version>,
    /// The only owners that can be here, if a return from shared code could bring another.
    pub admits: Option<Set>,
    /// The `coro` that its last instruction calls.
    pub callee: Option<CoroId>,
    /// The suspension point at its end.
    pub point: Option<PointId>,
    /// The owners of all versions but the last, ascending, each with the position of its version.
    pub(crate) version_index: Vec<(u32, u32)>,
}

impl BlockFacts {
    /// The arms that `owner` takes.
    pub fn arms_of(&self, owner: u32) -> &[u32] {
        let Some(last) = self.versions.last() else { return &self.arms };
        match self.version_index.binary_search_by_key(&owner, |entry| entry.0) {
            Ok(at) => &self.versions[self.version_index[at].1 as usize].arms,
            Err(_) if last.owners.contains(owner) => &last.arms,
            Err(_) => &[],
        }
    }
}

/// A `boundary` Extension, which has become a call of an extern.
#[derive(Clone, Debug)]
pub struct BoundaryCall {
    /// The extern. It takes the bindings that the handler reads and returns those that it writes.
    pub callee: Func,
    /// The handler's name.
    pub name: String,
    /// The token that it runs before.
    pub token: Token,
    /// Its bindings, as declared.
    pub bindings: Vec<(Access, Scalar)>,
}
