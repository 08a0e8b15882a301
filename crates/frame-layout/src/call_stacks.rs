//! The chain of suspended calls in a frame: its tables, and reading it.

use coro_abi::trace::{Place, Selector, Stop, TraceTables};
use coro_prepare::PointId;
use xir_core::entity::EntityRef;

use crate::coro::CoroLayout;
use crate::homes::Slot;
use crate::layout::Layout;
use crate::source_map::{Location, Site};

impl Layout {
    /// The sites at which the instance in the bare `frame` stands, from its `suspend` out to the root's call. There are
    /// none if it is finished, or if its token or a selector is invalid.
    pub fn call_stack(&self, frame: &[u8]) -> Vec<Site> {
        let (mut tables, mut sites) = (TraceTables::default(), Vec::new());
        tables.root = self.add_stops(&mut tables, false, |tables, site, _| {
            tables.places.push(Place { name: 0, pos: None, slots: 0..0 });
            sites.push(site);
        });
        tables.read(frame, &[]).iter().map(|level| sites[level.place as usize]).collect()
    }

    /// Adds this layout's selectors and stops to `tables`, and gives the selector of its token. `add_place` adds the
    /// place for a site, or nothing. It sees what is live there if that is `wanted`.
    #[doc(hidden)]
    pub fn add_stops(
        &self,
        tables: &mut TraceTables,
        wanted: bool,
        mut add_place: impl FnMut(&mut TraceTables, Site, &[Location]),
    ) -> u32 {
        let token = tables.selectors.len() as u32;
        let mut add_selector = |slot: Option<&Slot>, stops: Vec<(CoroLayout<'_>, PointId, usize)>| {
            let first = tables.stops.len() as u32;
            for (coro, point, target) in stops {
                let (start, live) = (
                    tables.places.len() as u32,
                    if wanted { self.locations_at(coro, point) } else { Vec::new() },
                );
                let caller = |site: &Site| self.prepared().inlined_at(site.func).map(Site::ending);
                std::iter::successors(Some(Site::of_point(coro, point)), caller)
                    .for_each(|site| add_place(tables, site, &live));
                tables.stops.push(Stop {
                    coro: token + 1 + target as u32,
                    places: start..tables.places.len() as u32,
                });
            }
            let (bit, width) = slot.map_or((0, 0), |slot| (slot.start() as u32, slot.width()));
            tables.selectors.push(Selector { bit, width, stops: first..tables.stops.len() as u32 });
        };
        let suspensions = self.prepared().suspensions().into_iter();
        add_selector(
            Some(self.token_slot()),
            suspensions.map(|(coro, point, _)| (self.coro(coro.id), point, coro.id.index())).collect(),
        );
        for coro in self.coros() {
            add_selector(
                coro.selector(),
                coro.sites().map(|(point, callee, _)| (coro, point, callee.index())).collect(),
            );
        }
        token
    }
}
