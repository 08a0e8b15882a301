//! Flag words: integers with too many values to list, but which only bitwise operators make from known ones.
//!
//! The code of a word is those of its bits that vary, so each flag is a variable of its own.

use xir_core::cfg::Lists;
use xir_core::{BinOp, CastOp, UnOp};

use super::domain::{Domain, NARROW};
use super::domains::partition;
use super::{Def, Domains, Model, Operator, Rule, Src};

/// The most bits of a word that may vary.
const VARYING: u32 = 30;

/// Of one bit or of all, where it can be 0 and where it can be 1.
pub(crate) type Rails<T> = [T; 2];

/// An operator of which each bit depends on one bit of each operand.
#[derive(Clone, Copy)]
pub(crate) struct Bitwise {
    /// How far the first operand moves to the left. Zeros fill in.
    pub(crate) shift: i32,
    /// The result for each bit of the first operand and of the second.
    pub(crate) table: [[bool; 2]; 2],
    /// The bits that the result's type has.
    mask: u64,
}

impl Bitwise {
    pub(crate) fn of(operator: Operator, operands: &[Src; 2]) -> Option<Self> {
        let moved = |shift, mask| Self { shift, table: [[false; 2], [true; 2]], mask };
        Some(match (operator, operands[1]) {
            (
                Operator::Unary(UnOp::Not, ty) | Operator::Binary(BinOp::And | BinOp::Or | BinOp::Xor, ty),
                _,
            ) => {
                let table = [0, 1].map(|a| [0, 1].map(|b| operator.eval(a, b).is_some_and(|r| r & 1 == 1)));
                Self { shift: 0, table, mask: ty.mask() }
            }
            (Operator::Binary(op @ (BinOp::Shl | BinOp::Lshr), ty), Src::Literal(count)) => {
                let count = (count % u64::from(ty.bits())) as i32;
                moved(if op == BinOp::Shl { count } else { -count }, ty.mask())
            }
            (Operator::Cast(CastOp::Zext | CastOp::Trunc, _, to), _) => moved(0, to.mask()),
            _ => return None,
        })
    }

    /// The bit of the first operand that makes bit `at`, unless a zero does.
    pub(crate) fn source(self, at: u32) -> Option<u32> {
        at.checked_add_signed(-self.shift).filter(|&from| from < u64::BITS)
    }

    /// Whether the result's type has bit `at`.
    pub(crate) fn has(self, at: u32) -> bool {
        self.mask >> at & 1 == 1
    }

    fn eval(self, a: Rails<u64>, b: Rails<u64>) -> Rails<u64> {
        let shift = |bits: u64| if self.shift < 0 { bits >> -self.shift } else { bits << self.shift };
        let (a, mut result) = ([!shift(!a[0]), shift(a[1])], [0, 0]);
        for (x, y) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
            result[usize::from(self.table[x][y])] |= a[x] & b[y];
        }
        [result[0] | !self.mask, result[1] & self.mask]
    }
}

fn rails(value: u64) -> Rails<u64> {
    [!value, value]
}

fn join(a: Rails<u64>, b: Rails<u64>) -> Rails<u64> {
    [a[0] | b[0], a[1] | b[1]]
}

/// Makes a word of each open class that can be one.
pub(super) fn refine(domains: &mut Domains, model: &Model, readers: &Lists<&Def>) {
    let bits = known_bits(domains, model, readers);
    let is_word = |class: usize| bits[class].is_some() && domains.of_class(class).is_open();
    let varying = |class: usize| bits[class].map_or(0, |[zeros, ones]| zeros & ones);
    let words: Vec<usize> = (0..bits.len()).filter(|&class| is_word(class)).collect();
    if words.is_empty() {
        return;
    }
    // Only codes of one width have their bits interleaved, so wide words that feed each other get the same bits.
    let wide = |&class: &usize| is_word(class) && varying(class).count_ones() > NARROW;
    let feeds = words.iter().copied().filter(wide).flat_map(|class| {
        readers[class].iter().map(|def| domains.class_of(def.dst)).filter(wide).map(move |to| (class, to))
    });
    let (group, groups) = partition(bits.len(), feeds);
    let mut shared = vec![0; groups];
    words.iter().for_each(|&class| shared[group[class] as usize] |= varying(class));
    for class in words {
        let shared = Some(shared[group[class] as usize]).filter(|bits| bits.count_ones() <= VARYING);
        let ones = bits[class].map_or(0, |[_, ones]| ones);
        domains.replace(class, Domain::word(shared.unwrap_or(varying(class)), ones));
    }
}

/// What each bit of each class can be, for those that are short lists of constants or can be words.
fn known_bits(domains: &Domains, model: &Model, readers: &Lists<&Def>) -> Vec<Option<Rails<u64>>> {
    let start = |class| {
        let domain = domains.of_class(class);
        let listed = || domain.constants.iter().copied().map(rails).fold([0, 0], join);
        if domain.is_incomplete() { Some([0, 0]) } else { domain.has_bits().then(listed) }
    };
    let mut bits: Vec<_> = (0..domains.len()).map(start).collect();
    let mut work: Vec<&Def> =
        model.defs.iter().rev().filter(|def| domains[def.dst].is_incomplete()).collect();
    // A class changes at most once for each bit that may vary, and twice more.
    while let Some(def) = work.pop() {
        let class = domains.class_of(def.dst);
        let Some(old) = bits[class].filter(|_| domains[def.dst].is_incomplete()) else { continue };
        let of = |src: &Src| match *src {
            Src::Unknown => None,
            Src::Literal(value) => Some(rails(value)),
            Src::Pred(pred) => bits[domains.class_of(pred)],
        };
        let new = match &def.rule {
            Rule::Apply(operator, operands) => {
                let known = Bitwise::of(*operator, operands).zip(of(&operands[0]).zip(of(&operands[1])));
                known.map(
                    |(op, (a, b))| if a == [0, 0] || b == [0, 0] { old } else { join(old, op.eval(a, b)) },
                )
            }
            rule => rule.copied().iter().try_fold(old, |all, src| Some(join(all, of(src)?))),
        };
        bits[class] = new.filter(|[zeros, ones]| (zeros & ones).count_ones() <= VARYING);
        if bits[class] != Some(old) {
            work.extend(&readers[class]);
        }
    }
    bits
}
