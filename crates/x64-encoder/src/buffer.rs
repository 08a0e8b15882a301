//! A routine's bytes, with the jumps and padding whose lengths are known only once all is written.
//!
//! Branch relaxation starts with every jump long and all padding at its widest, and shortens the jumps that then reach.
//! Distances only shrink, so each round is final as far as it goes.
//!
//! A jump that is taken only to fail may be *relayed*: it goes to a nearby jump with the same condition and target, which
//! it can reach in two bytes.

use x64_image::{Piece, Relocation, Site, SiteKind, Symbol};
use x64_target::Cond;

/// How far a jump of two bytes reaches from its start, either way.
const SHORT_REACH: u32 = 126;

const NOPS: [&[u8]; 8] = [
    b"\x90",
    b"\x66\x90",
    b"\x0f\x1f\x00",
    b"\x0f\x1f\x40\x00",
    b"\x0f\x1f\x44\x00\x00",
    b"\x66\x0f\x1f\x44\x00\x00",
    b"\x0f\x1f\x80\x00\x00\x00\x00",
    b"\x0f\x1f\x84\x00\x00\x00\x00\x00",
];

/// A place within the routine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Mark(u32);

/// What a 32-bit distance leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Target {
    Mark(Mark),
    Symbol(Symbol),
}

/// A place, as the fixed bytes and the gaps that come before it.
#[derive(Clone, Copy)]
struct Position {
    bytes: u32,
    gaps: u32,
}

#[derive(Clone, Copy)]
enum Filling {
    Jump(Option<Cond>, Mark),
    /// No-ops or breakpoints, up to a multiple of this.
    Nops(u32),
    Breakpoints(u32),
}

/// Something of variable length, after `at` fixed bytes.
#[derive(Clone, Copy)]
struct Gap {
    at: u32,
    len: u32,
    filling: Filling,
}

#[derive(Default)]
pub(crate) struct Asm {
    pub(crate) bytes: Vec<u8>,
    gaps: Vec<Gap>,
    /// The jumps that may be relayed, by target, condition and place in `gaps`.
    cold_jumps: Vec<(Mark, Option<u8>, u32)>,
    marks: Vec<Option<Position>>,
    /// Where each distance is, what it leads to, and where it counts from if not from its own end.
    distances: Vec<(Position, Target, Option<Mark>)>,
    /// The sites, which start after so many fixed bytes; and the gaps before each.
    sites: Vec<Site>,
    site_gaps: Vec<u32>,
}

impl Asm {
    pub(crate) fn with_capacity(sites: usize) -> Self {
        let (bytes, site_gaps) = (Vec::with_capacity(8 * sites), Vec::with_capacity(sites));
        let (gaps, marks) = (Vec::with_capacity(sites / 2), Vec::with_capacity(sites / 2));
        Self { bytes, gaps, marks, sites: Vec::with_capacity(sites), site_gaps, ..Self::default() }
    }

    fn here(&self) -> Position {
        Position { bytes: self.bytes.len() as u32, gaps: self.gaps.len() as u32 }
    }

    /// Starts a site.
    #[inline]
    pub(crate) fn site(&mut self, kind: SiteKind) {
        let Position { bytes, gaps } = self.here();
        self.sites.push(Site::new(bytes, kind));
        self.site_gaps.push(gaps);
    }

    pub(crate) fn mark(&mut self) -> Mark {
        self.marks.push(None);
        Mark(self.marks.len() as u32 - 1)
    }

    pub(crate) fn bind(&mut self, mark: Mark) {
        self.marks[mark.0 as usize] = Some(self.here());
    }

    #[inline]
    pub(crate) fn put<const N: usize>(&mut self, bytes: [u8; N]) {
        self.bytes.extend_from_slice(&bytes);
    }

    /// Four bytes for the distance to `target` from `from`, or from their own end.
    pub(crate) fn distance(&mut self, target: Target, from: Option<Mark>) {
        self.distances.push((self.here(), target, from));
        self.put([0; 4]);
    }

    fn gap(&mut self, len: u32, filling: Filling) {
        self.gaps.push(Gap { at: self.bytes.len() as u32, len, filling });
    }

    /// A jump, conditional or not, that is as short as it can be.
    pub(crate) fn jump(&mut self, cond: Option<Cond>, to: Mark) {
        self.gap(if cond.is_some() { 6 } else { 5 }, Filling::Jump(cond, to));
    }

    /// A jump that is taken only to fail, and so may be relayed.
    pub(crate) fn cold_jump(&mut self, cond: Option<Cond>, to: Mark) {
        self.cold_jumps.push((to, cond.map(|cond| cond as u8), self.gaps.len() as u32));
        self.jump(cond, to);
    }

    pub(crate) fn long_jump(&mut self, to: Mark) {
        self.put([0xe9]);
        self.distance(Target::Mark(to), None);
    }

    /// No-ops up to a multiple of `align`.
    pub(crate) fn align(&mut self, align: u32) {
        self.site(SiteKind::Align);
        self.gap(align - 1, Filling::Nops(align));
    }

    /// Breakpoints up to a multiple of `align`.
    pub(crate) fn pad(&mut self, align: u32) {
        self.site(SiteKind::Padding);
        self.gap(align - 1, Filling::Breakpoints(align));
    }

    /// For each number of gaps, their length together.
    fn shifts(&self) -> Vec<u32> {
        let ends = self.gaps.iter().scan(0u32, |sum, gap| {
            *sum = sum.wrapping_add(gap.len);
            Some(*sum)
        });
        [0].into_iter().chain(ends).collect()
    }

    fn position(&self, mark: Mark) -> Position {
        self.marks[mark.0 as usize].expect("every mark that is used is bound")
    }

    /// One round of relaxation.
    fn shorten(&mut self) {
        let shifts = self.shifts();
        for at in 0..self.gaps.len() {
            let gap @ Gap { len: 3.., filling: Filling::Jump(_, to), .. } = self.gaps[at] else { continue };
            let (to, start) = (self.position(to).offset(&shifts), gap.at.wrapping_add(shifts[at]));
            let end = start.wrapping_add(if to > start { gap.len } else { 2 });
            if i8::try_from(to.wrapping_sub(end) as i32).is_ok() {
                self.gaps[at].len = 2;
            }
        }
    }

    /// Covers the long cold jumps of each target and condition with few relays, by the greedy rule for intervals: the
    /// relay is the last jump that the first uncovered one reaches.
    fn relay(&mut self) {
        let (mut jumps, shifts) = (std::mem::take(&mut self.cold_jumps), self.shifts());
        jumps.sort_unstable();
        for alike in jumps.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
            let mut rest = alike;
            while let [(_, _, first), ..] = *rest {
                let start = |gap: u32| self.gaps[gap as usize].at.wrapping_add(shifts[gap as usize]);
                let within_reach = |from: u32| {
                    rest.partition_point(|it| start(it.2) <= start(from).saturating_add(SHORT_REACH))
                };
                let relay = rest[within_reach(first).max(1) - 1].2;
                let covered;
                (covered, rest) = rest.split_at(within_reach(relay).max(1));
                let mark = self.mark();
                self.marks[mark.0 as usize] =
                    Some(Position { bytes: self.gaps[relay as usize].at, gaps: relay });
                for &(_, _, at) in covered.iter().filter(|it| it.2 != relay) {
                    if let Gap { len: len @ 3.., filling: Filling::Jump(_, to), .. } =
                        &mut self.gaps[at as usize]
                    {
                        (*len, *to) = (2, mark);
                    }
                }
            }
        }
    }

    /// Gives every gap its final length.
    fn relax(&mut self) {
        self.shorten();
        self.relay();
        // A third round would shorten about one jump in a hundred.
        self.shorten();
        let mut shift = 0u32;
        for gap in &mut self.gaps {
            if let Filling::Nops(align) | Filling::Breakpoints(align) = gap.filling {
                gap.len = gap.at.wrapping_add(shift).wrapping_neg() % align;
            }
            shift = shift.wrapping_add(gap.len);
        }
    }

    pub(crate) fn finish(mut self) -> Piece {
        self.relax();
        let shifts = self.shifts();
        let offset = |mark| self.position(mark).offset(&shifts);
        let (mut bytes, mut copied) =
            (Vec::with_capacity(self.bytes.len() + shifts[self.gaps.len()] as usize), 0);
        for &Gap { at, len, filling } in &self.gaps {
            bytes.extend_from_slice(&self.bytes[std::mem::replace(&mut copied, at as usize)..at as usize]);
            let end = bytes.len() + len as usize;
            match filling {
                Filling::Jump(cond, to) => {
                    put_jump(&mut bytes, cond, len, offset(to).wrapping_sub(end as u32))
                }
                Filling::Nops(_) => {
                    while bytes.len() < end {
                        bytes.extend_from_slice(NOPS[(end - bytes.len()).min(NOPS.len()) - 1]);
                    }
                }
                Filling::Breakpoints(_) => bytes.resize(end, 0xcc),
            }
        }
        bytes.extend_from_slice(&self.bytes[copied..]);
        let mut piece = Piece::default();
        for &(at, target, from) in &self.distances {
            let at = at.offset(&shifts);
            match target {
                Target::Mark(to) => {
                    let distance = offset(to).wrapping_sub(from.map_or(at.wrapping_add(4), offset));
                    bytes[at as usize..][..4].copy_from_slice(&distance.to_le_bytes());
                }
                Target::Symbol(symbol) => piece.relocations.push(Relocation { at, symbol }),
            }
        }
        for (site, &gaps) in self.sites.iter_mut().zip(&self.site_gaps) {
            site.start = Position { bytes: site.start, gaps }.offset(&shifts);
        }
        self.sites.shrink_to_fit();
        (piece.bytes, piece.sites) = (bytes, self.sites);
        piece
    }
}

impl Position {
    /// It wraps only in a routine that is too large for an image.
    #[inline]
    fn offset(self, shifts: &[u32]) -> u32 {
        self.bytes.wrapping_add(shifts[self.gaps as usize])
    }
}

fn put_jump(bytes: &mut Vec<u8>, cond: Option<Cond>, len: u32, distance: u32) {
    match (len, cond) {
        (2, _) => return bytes.extend([cond.map_or(0xeb, |cond| 0x70 | cond as u8), distance as u8]),
        (_, None) => bytes.push(0xe9),
        (_, Some(cond)) => bytes.extend([0x0f, 0x80 | cond as u8]),
    }
    bytes.extend(distance.to_le_bytes());
}
