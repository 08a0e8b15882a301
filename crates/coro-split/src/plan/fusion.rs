//! Which suspension points return to the host. In fused code, the others are jumps.

use coro_prepare::{Coro, CoroId, PointId};
use frame_layout::{CoroLayout, Entry, Layout};
use xir_core::entity::SecondaryMap;
use xir_core::{Block, Token};

pub(crate) struct Fusion<'a> {
    pub(crate) layout: &'a Layout,
    /// The tokens whose suspension is a jump.
    pub(crate) hidden: SecondaryMap<Token, bool>,
    suspends: SecondaryMap<CoroId, bool>,
}

impl<'a> Fusion<'a> {
    /// Hides each suspension that `hides` accepts, unless it has Extensions.
    pub(crate) fn new(layout: &'a Layout, hides: impl Fn(Token) -> bool) -> Self {
        let (prepared, mut hidden) = (layout.prepared(), SecondaryMap::new());
        for (.., suspend) in prepared.suspensions() {
            hidden[suspend.token] = suspend.extensions.is_empty() && hides(suspend.token);
        }
        prepared.boundaries().iter().for_each(|boundary| hidden[boundary.token] = false);
        let mut fusion = Self { layout, hidden, suspends: SecondaryMap::new() };
        for coro in prepared.coros().rev() {
            fusion.suspends[coro.id] =
                coro.points.values().any(|point| fusion.exit(coro, point.block).is_some());
        }
        fusion
    }

    /// Whether the coro `id` can return to the host before it has finished.
    pub(crate) fn suspends(&self, id: CoroId) -> bool {
        self.suspends[id]
    }

    /// The point at the end of `block`, if `coro` can return to the host there.
    pub(crate) fn exit(&self, coro: Coro<'_>, block: Block) -> Option<PointId> {
        coro.blocks[block].point.filter(|&point| match coro.blocks[block].callee {
            Some(callee) => self.suspends[callee],
            None => coro.suspend(point).is_some_and(|suspend| !self.hidden[suspend.token]),
        })
    }

    /// The ways into `coro`, the call first.
    pub(crate) fn entries(&self, coro: CoroLayout<'_>) -> Vec<Entry> {
        let exits = coro.points.values().filter_map(|point| self.exit(coro.coro, point.block));
        std::iter::once(Entry::Call).chain(exits.map(Entry::Resume)).collect()
    }

    pub(crate) fn number(&self, token: Token) -> u32 {
        self.layout.prepared().numbers().token(token)
    }
}
