//! Reads the chain of suspended calls out of a frame's bytes.

use coro_prepare::PointId;
use serde::{Deserialize, Serialize};
use xir_core::Pos;
use xir_core::entity::EntityRef;

use crate::coro::CoroLayout;
use crate::homes::Slot;
use crate::layout::Layout;
use crate::source_map::Site;

/// One function of a suspended instance, and where it stands.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Level {
    /// The function's name.
    pub name: String,
    /// The call or the `suspend` at which it stands.
    pub site: Site,
    /// The source position of that.
    pub pos: Option<Pos>,
}

/// A number in the frame: its first bit and its width.
type Bits = (u64, u32);

/// The levels at one suspension point, outermost first: there are several if its function was inlined.
type Levels = Vec<Level>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Calls {
    selector: Option<Bits>,
    /// By site number: the callee's position among the coros, and the levels of the call.
    sites: Vec<(usize, Levels)>,
}

/// Tables with which to read call stacks, without the source or the layout. They can be stored with an instance.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallStacks {
    token: Bits,
    /// By token number from 1: the position of its coro, and the levels of the `suspend`.
    tokens: Vec<(usize, Levels)>,
    /// The coros, callers first.
    coros: Vec<Calls>,
}

impl Layout {
    /// The tables for this layout's frames.
    pub fn call_stacks(&self) -> CallStacks {
        let bits = |slot: &Slot| (slot.start(), slot.width());
        let calls = |coro: CoroLayout<'_>| Calls {
            selector: coro.selector().map(bits),
            sites: coro
                .sites()
                .map(|(point, callee, _)| (callee.index(), self.levels(coro, point)))
                .collect(),
        };
        let suspensions = self.prepared().suspensions().into_iter();
        let tokens =
            suspensions.map(|(coro, point, _)| (coro.id.index(), self.levels(self.coro(coro.id), point)));
        CallStacks {
            token: bits(self.token_slot()),
            tokens: tokens.collect(),
            coros: self.coros().map(calls).collect(),
        }
    }

    fn levels(&self, coro: CoroLayout<'_>, point: PointId) -> Levels {
        let level = |site: Site| {
            let func = &self.certificate.module().funcs[site.func];
            let block = &func.blocks[site.block];
            let pos = block.insts.get(site.inst as usize).map_or(block.term_pos, |call| call.pos);
            Level { name: func.name.clone(), site, pos }
        };
        let caller = |site: &Site| self.prepared().inlined_at(site.func).map(Site::ending);
        let mut levels: Levels =
            std::iter::successors(Some(Site::of_point(coro, point)), caller).map(level).collect();
        levels.reverse();
        levels
    }
}

impl CallStacks {
    /// The levels of the instance in the bare `frame`, the root first and the `suspend` last. There are none if it
    /// is finished, or if its token or a selector is invalid.
    pub fn read(&self, frame: &[u8]) -> Option<Vec<&Level>> {
        let (last, at_token) = self.tokens.get(number(frame, self.token)?.checked_sub(1)?)?;
        let (mut coro, mut levels) = (0, Vec::new());
        while coro != *last {
            let calls = self.coros.get(coro)?;
            let (callee, at_call) =
                calls.sites.get(calls.selector.map_or(Some(0), |bits| number(frame, bits))?)?;
            levels.extend(at_call);
            // Callers come first, so the walk ends even in tables that were damaged.
            coro = Some(*callee).filter(|&callee| callee > coro)?;
        }
        levels.extend(at_token);
        Some(levels)
    }
}

fn number(frame: &[u8], (start, width): Bits) -> Option<usize> {
    let bit = |at: u32| {
        let bit = start.checked_add(at.into())?;
        Some(usize::from(frame.get(usize::try_from(bit / 8).ok()?)? >> (bit % 8) & 1) << at)
    };
    (0..width.min(32)).map(bit).sum()
}
