//! The words of the arena through which a value passes to or from an activation: results, yielded and sent values, and
//! the operands of a `suspend`. No code of the program runs while one is in there, so one mailbox serves all instances.

use hashbrown::HashMap;
use xir_core::entity::SecondaryMap;
use xir_core::{Func, Function, Module, Op, Scalar, Term, Token, Value};

use super::Region;
use crate::Error;
use crate::arena::{Arena, Cell};
use crate::code::Code;
use crate::unit::suspensions;

pub(super) struct Mailbox {
    start: u32,
    /// The region's suspensions, with the `suspend`s first. A place here is a token's number.
    pub(super) tokens: Vec<Suspension>,
    pub(super) numbers: SecondaryMap<Token, u32>,
}

/// One `suspend` or `yield`, as it was written.
pub(super) struct Suspension {
    pub(super) func: Func,
    pub(super) block: xir_core::BlockData,
    /// What each word holds.
    pub(super) words: Vec<Word>,
    /// The word of each operand.
    pub(super) word_of: HashMap<Value, usize>,
}

/// A scalar operand, or the content of a writable binding.
#[derive(Clone, Copy)]
pub(super) struct Word {
    pub(super) value: Value,
    pub(super) ty: Scalar,
    pub(super) is_place: bool,
}

impl Mailbox {
    pub(super) fn new(module: &Module, region: &Region, arena: &mut Arena) -> Result<Self, Error> {
        let (mut tokens, mut most) = (Vec::new(), 0);
        for id in region.waiting() {
            let func = &module.funcs[id];
            most = most.max(func.results.len()).max(func.takes.len());
            let geps = suspensions(func).next().map(|_| geps(func)).unwrap_or_default();
            let blocks = func.blocks.values().filter(|block| block.term.token().is_some());
            tokens.extend(blocks.map(|block| Suspension::new(id, func, block, &geps)));
        }
        tokens.sort_by_key(|it: &Suspension| matches!(it.block.term, Term::Yield(_)));
        let numbers = tokens.iter().filter_map(|it| it.block.term.token()).zip(0..).collect();
        most = tokens.iter().map(|it| it.words.len()).fold(most, usize::max);
        Ok(Self { start: arena.reserve(u32::try_from(8 * most).unwrap_or(u32::MAX / 2))?, tokens, numbers })
    }

    pub(super) fn cell(&self, word: usize, ty: Scalar) -> Cell {
        Cell(self.start + 8 * word as u32, ty)
    }

    pub(super) fn put(&self, code: &mut Code<'_>, values: &[Value]) {
        values
            .iter()
            .enumerate()
            .for_each(|(word, &value)| code.write(self.cell(word, code.scalar(value)), value));
    }

    pub(super) fn take(&self, code: &mut Code<'_>, types: &[Scalar]) -> Vec<Value> {
        types.iter().enumerate().map(|(word, &ty)| code.read(self.cell(word, ty))).collect()
    }
}

/// The base and the literal index of each `gep` that has one.
fn geps(func: &Function) -> HashMap<Value, (Value, u64)> {
    let gep = |op: &Op| match *op {
        Op::Gep { dst, base, index } => Some((dst, (base, func.values.constant(index)?.bits()))),
        _ => None,
    };
    func.ops().filter_map(gep).collect()
}

impl Suspension {
    fn new(
        id: Func,
        func: &Function,
        block: &xir_core::BlockData,
        geps: &HashMap<Value, (Value, u64)>,
    ) -> Self {
        let (mut words, mut word_of, mut places) = (Vec::new(), HashMap::new(), HashMap::new());
        block.term.each_operand(|value| {
            let pointee = func.values.ty(value).pointee();
            let Some(ty) = pointee.map_or(func.values.scalar(value), xir_core::Shape::scalar) else { return };
            let mut word = words.len();
            if pointee.is_some() {
                // Two bindings of one place must see each other's writes, so they share a word.
                let (mut slot, mut path) = (value, Vec::new());
                while let Some(&(base, index)) = geps.get(&slot) {
                    slot = base;
                    path.push(index);
                }
                word = *places.entry((slot, path)).or_insert(word);
            }
            if word == words.len() {
                words.push(Word { value, ty, is_place: pointee.is_some() });
            }
            word_of.insert(value, word);
        });
        let mut bare = xir_core::BlockData::default();
        (bare.term, bare.term_pos) = (block.term.clone(), block.term_pos);
        Self { func: id, block: bare, words, word_of }
    }
}
