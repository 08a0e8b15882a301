//! The functions of the split module, and how they call each other.
//!
//! A coro has a function that calls enter and one that continues it, which may be the same. Their parameters are,
//! as far as needed: the tile, the lane, `%out`, the owner's slot, the token to continue at (0 for a call), and the
//! coro's own. One that can suspend returns a status first: 0, or the token at which it is suspended.

use coro_prepare::{Coro, CoroId};
use frame_layout::{Entry, Interface, Layout};
use hashbrown::HashMap;
use xir_core::entity::{EntityRef, PrimaryMap, SecondaryMap};
use xir_core::{Block, Func, Scalar, Shape, Type, Value};

use crate::plan::{Continuation, Fusion};
use crate::tile::{Tile, TileShapes};
use crate::writer::Writer;

/// A generated function of a coro.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Callee {
    pub(crate) func: Func,
    pub(crate) coro: CoroId,
    /// Whether a call can enter it, so that it takes all the coro's parameters.
    pub(crate) is_called: bool,
    /// Whether it takes a token.
    pub(crate) continues: bool,
}

/// The values that have a fixed meaning in a generated function.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Roles {
    pub(crate) tile: Option<Value>,
    pub(crate) lane: Option<Value>,
    pub(crate) out: Option<Value>,
    /// A slot with the owner's number. A transfer is a store to it.
    pub(crate) owner: Option<Value>,
    pub(crate) token: Option<Value>,
    /// Whether the first result is a status.
    pub(crate) status: bool,
    /// Whether its return ends the instance.
    pub(crate) root: bool,
}

/// What all the emitters share.
pub(crate) struct Abi<'a> {
    pub(crate) layout: &'a Layout,
    pub(crate) fusion: &'a Fusion<'a>,
    pub(crate) interface: &'a Interface,
    pub(crate) tile: TileShapes,
    pub(crate) out: Shape,
    /// Arrays of bytes by size, for the slices that are copied whole.
    pub(crate) bytes: HashMap<u32, Shape>,
    pub(crate) plan: PrimaryMap<CoroId, Vec<Continuation>>,
    /// The id of each coro's first function.
    first: SecondaryMap<CoroId, usize>,
    /// Whether a coro, or one that it calls, asks for the owner or changes it.
    owned: SecondaryMap<CoroId, bool>,
}

impl<'a> Abi<'a> {
    /// The functions of `plan` get the ids that follow those of the prepared module.
    pub(crate) fn new(
        fusion: &'a Fusion<'a>,
        plan: PrimaryMap<CoroId, Vec<Continuation>>,
        interface: &'a Interface,
        (tile, out, bytes): (TileShapes, Shape, HashMap<u32, Shape>),
    ) -> Self {
        let (layout, first, owned) = (fusion.layout, SecondaryMap::new(), SecondaryMap::new());
        let mut next = layout.prepared().module().funcs.len();
        let mut abi = Self { layout, fusion, interface, tile, out, bytes, plan, first, owned };
        for (id, continuations) in abi.plan.iter() {
            abi.first[id] = next;
            next += continuations.len() + usize::from(abi.has_dispatcher(id));
        }
        for coro in layout.prepared().coros().rev() {
            abi.owned[coro.id] = coro.blocks.iter().any(|(block, facts)| {
                let asks = !facts.versions.is_empty() || facts.admits.is_some();
                asks || abi.new_owner(coro, block).is_some() || facts.callee.is_some_and(|id| abi.owned[id])
            });
        }
        abi
    }

    /// The owner that `block` makes, if something other than the host can enter its `resume`.
    pub(crate) fn new_owner(&self, coro: Coro<'_>, block: Block) -> Option<u32> {
        let facts = &coro.blocks[block];
        let token = facts.owner.filter(|&token| facts.transferred || self.fusion.hidden[token])?;
        Some(self.fusion.number(token))
    }

    /// Whether the coro continues in several functions, so that one more must choose among them.
    pub(crate) fn has_dispatcher(&self, id: CoroId) -> bool {
        self.plan[id].len() > 2
    }

    /// The function for continuation `at`, or for the dispatcher that follows them all.
    pub(crate) fn callee(&self, coro: CoroId, at: usize) -> Callee {
        let resumes = |it: &Continuation| it.entries.last().is_some_and(|last| last.entry != Entry::Call);
        let continues = self.plan[coro].get(at).is_none_or(resumes);
        Callee { func: Func::new(self.first[coro] + at), coro, is_called: at == 0, continues }
    }

    /// The function that continues a coro which can suspend.
    pub(crate) fn resumer(&self, id: CoroId) -> Callee {
        self.callee(id, self.plan[id].len() - usize::from(!self.has_dispatcher(id)))
    }

    /// The parameters of the coro that `callee` takes.
    pub(crate) fn takes(&self, callee: Callee, param: Value) -> bool {
        callee.is_called || self.layout.coro(callee.coro).is_passed_again(param)
    }

    /// Which of the tile, the lane, `%out`, the owner and the token `callee` takes.
    fn context(&self, callee: Callee) -> [bool; 5] {
        let root = callee.coro == CoroId::ROOT;
        let framed = root || !self.layout.coro(callee.coro).points.is_empty();
        let out = root || self.interface.counter().is_some();
        [framed, framed && self.tile.has_lanes(), out, !root && self.owned[callee.coro], callee.continues]
    }

    pub(crate) fn is_owned(&self, id: CoroId) -> bool {
        self.owned[id]
    }

    fn has_status(&self, id: CoroId) -> bool {
        id == CoroId::ROOT || self.fusion.suspends(id)
    }

    pub(crate) fn results(&self, id: CoroId) -> Vec<Scalar> {
        let own = self.layout.coro(id).body.func.results.iter().filter(|_| id != CoroId::ROOT);
        self.has_status(id).then_some(Scalar::I32).into_iter().chain(own.copied()).collect()
    }

    /// Starts the function `callee`, with all but the coro's own parameters.
    pub(crate) fn declare(&self, callee: Callee, suffix: &str) -> (Writer, Roles) {
        let (id, name) = (callee.coro, &self.layout.coro(callee.coro).body.func.name);
        let mut w = Writer::new(
            format!("{}{}.{name}.{suffix}", self.layout.prepared().prefix(), id.index()),
            &self.results(id),
        );
        let mut roles = self.add_context(&mut w, self.context(callee));
        (roles.status, roles.root) = (self.has_status(id), id == CoroId::ROOT);
        (w, roles)
    }

    pub(crate) fn add_context(&self, w: &mut Writer, wanted: [bool; 5]) -> Roles {
        let params = [
            ("tile", Type::Ref(self.tile.whole)),
            ("lane", Scalar::I64.into()),
            ("out", Type::Ref(self.out)),
            ("owner", Type::Ref(Scalar::I32.into())),
            ("token", Scalar::I32.into()),
        ];
        let [tile, lane, out, owner, token] =
            std::array::from_fn(|at| wanted[at].then(|| w.param(params[at].0, params[at].1)));
        Roles { tile, lane: lane.filter(|_| self.tile.has_lanes()), out, owner, token, ..Roles::default() }
    }

    /// The arguments that come before the coro's own in a call of `callee`.
    pub(crate) fn context_args(&self, callee: Callee, roles: Roles, token: Value) -> Vec<Value> {
        let at_hand = [roles.tile, roles.lane, roles.out, roles.owner, Some(token)];
        at_hand
            .into_iter()
            .zip(self.context(callee))
            .filter_map(|(value, wanted)| value.filter(|_| wanted))
            .collect()
    }

    pub(crate) fn tile(&self, roles: Roles) -> Option<Tile<'_>> {
        Some(Tile::new(&self.tile, roles.tile?, roles.lane))
    }
}
