//! The functions of the split module, and how they call each other.
//!
//! A routine has a function that calls enter and one that continues it, which may be the same. Their
//! parameters are, as far as needed: the tile, the lane, `%out`, the owner's slot, the token to continue at (0
//! for a call), and the routine's own. One that can wait returns a status first: 0, or the token waited at.

use frame_layout::Interface;
use frame_layout::inside::{Entry, Mode, Routine, RoutineId, Unit};
use hashbrown::HashMap;
use xir_core::entity::{EntityRef, PrimaryMap, SecondaryMap};
use xir_core::{Block, Func, Scalar, Shape, Type, Value};

use crate::tile::{Tile, TileShapes};
use crate::writer::Writer;

/// A generated function of a routine.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Callee {
    pub(crate) func: Func,
    pub(crate) routine: RoutineId,
    /// Whether a call can enter it, so that it takes all the routine's parameters.
    pub(crate) fresh: bool,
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
    pub(crate) mode: &'a Mode<'a>,
    pub(crate) interface: &'a Interface,
    pub(crate) prefix: &'a str,
    pub(crate) tile: TileShapes,
    pub(crate) out: Shape,
    /// Arrays of bytes by size, for the atoms that are copied whole.
    pub(crate) bytes: HashMap<u32, Shape>,
    pub(crate) units: PrimaryMap<RoutineId, Vec<Unit>>,
    /// The id of each routine's first function.
    first: SecondaryMap<RoutineId, usize>,
    /// Whether a routine, or one that it calls, asks for the owner or changes it.
    owned: SecondaryMap<RoutineId, bool>,
}

impl<'a> Abi<'a> {
    /// The routines' functions get the ids from `next` on.
    pub(crate) fn new(
        mode: &'a Mode<'a>,
        interface: &'a Interface,
        prefix: &'a str,
        (tile, out, bytes): (TileShapes, Shape, HashMap<u32, Shape>),
        mut next: usize,
    ) -> Self {
        let (first, owned) = (SecondaryMap::new(), SecondaryMap::new());
        let mut abi = Self { mode, interface, prefix, tile, out, bytes, units: mode.units(), first, owned };
        for (id, units) in abi.units.iter() {
            abi.first[id] = next;
            next += units.len() + usize::from(abi.has_dispatcher(id));
        }
        for (id, routine) in mode.program.routines.iter().rev() {
            abi.owned[id] = routine.info.iter().any(|(block, info)| {
                let asks = !info.versions.is_empty() || info.admits.is_some();
                asks || abi.new_owner(routine, block).is_some() || info.callee.is_some_and(|id| abi.owned[id])
            });
        }
        abi
    }

    /// The owner that `block` makes, if something other than the host can enter its `resume`.
    pub(crate) fn new_owner(&self, routine: &Routine, block: Block) -> Option<u32> {
        let info = &routine.info[block];
        let token = info.resume.filter(|&token| info.transferred || self.mode.hidden[token])?;
        Some(self.mode.program.numbers.token(token))
    }

    /// Whether the routine continues in several functions, so that one more must choose among them.
    pub(crate) fn has_dispatcher(&self, id: RoutineId) -> bool {
        self.units[id].len() > 2
    }

    /// The function for unit `at`, or for the dispatcher that follows the units.
    pub(crate) fn callee(&self, routine: RoutineId, at: usize) -> Callee {
        let waited = |unit: &Unit| unit.gates.last().is_some_and(|gate| gate.entry != Entry::Fresh);
        let continues = self.units[routine].get(at).is_none_or(waited);
        Callee { func: Func::new(self.first[routine] + at), routine, fresh: at == 0, continues }
    }

    /// The function that continues a routine which can wait.
    pub(crate) fn resumer(&self, id: RoutineId) -> Callee {
        self.callee(id, self.units[id].len() - usize::from(!self.has_dispatcher(id)))
    }

    /// The parameters of the routine that `callee` takes.
    pub(crate) fn takes(&self, callee: Callee, param: Value) -> bool {
        callee.fresh || self.mode.program.is_passed_again(callee.routine, param)
    }

    /// Which of the tile, the lane, `%out`, the owner and the token `callee` takes.
    fn context(&self, callee: Callee) -> [bool; 5] {
        let root = callee.routine == RoutineId::ROOT;
        let framed = root || !self.mode.program.routines[callee.routine].points.is_empty();
        let out = root || self.interface.counter().is_some();
        [framed, framed && self.tile.has_lanes(), out, !root && self.owned[callee.routine], callee.continues]
    }

    pub(crate) fn is_owned(&self, id: RoutineId) -> bool {
        self.owned[id]
    }

    fn has_status(&self, id: RoutineId) -> bool {
        id == RoutineId::ROOT || self.mode.waits(id)
    }

    pub(crate) fn results(&self, id: RoutineId) -> Vec<Scalar> {
        let own = self.mode.program.routines[id].func.results.iter().filter(|_| id != RoutineId::ROOT);
        self.has_status(id).then_some(Scalar::I32).into_iter().chain(own.copied()).collect()
    }

    /// Starts the function `callee`, with all but the routine's own parameters.
    pub(crate) fn declare(&self, callee: Callee, suffix: &str) -> (Writer, Roles) {
        let (id, name) = (callee.routine, &self.mode.program.routines[callee.routine].func.name);
        let mut w = Writer::new(format!("{}{}.{name}.{suffix}", self.prefix, id.index()), &self.results(id));
        let mut roles = self.add_context(&mut w, self.context(callee));
        (roles.status, roles.root) = (self.has_status(id), id == RoutineId::ROOT);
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

    /// The arguments that come before the routine's own in a call of `callee`.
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
