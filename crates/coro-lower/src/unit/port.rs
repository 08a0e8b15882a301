//! The words through which an instance and whoever steps it exchange yielded, sent and thrown values.

use xir_core::Scalar::I64;
use xir_core::{Function, Op, Scalar, Shape, ShapeError, Shapes, Type, Value};

use crate::code::{Code, Operand};

/// The order of the words: whether a value is thrown in, that value, what is yielded, and what is sent. Each holds its
/// value's bits, zero-extended.
#[derive(Clone, Copy)]
pub(crate) struct Port {
    yields: u32,
    takes: u32,
}

impl Port {
    pub(crate) const THREW: u32 = 0;
    pub(crate) const THROWN: u32 = 1;
    pub(crate) const YIELDED: u32 = 2;

    /// The port of an instance of `root`.
    pub(crate) fn new(root: &Function) -> Self {
        Self { yields: root.yields.len() as u32, takes: root.takes.len() as u32 }
    }

    /// The first word of what is sent.
    pub(crate) fn sent(self) -> u32 {
        Self::YIELDED + self.yields
    }

    pub(crate) fn shape(self, shapes: &mut Shapes) -> Result<Shape, ShapeError> {
        shapes.array((self.sent() + self.takes).into(), I64)
    }
}

/// Words behind a `ref`, or in a buffer where the code is only analysed.
impl Code<'_> {
    /// The values of `types` in the words from `first` on.
    pub(crate) fn read_words(&mut self, words: Value, first: u32, types: &[Scalar]) -> Vec<Value> {
        let mut read = |(at, &ty): (u32, &Scalar)| {
            let word = if let Type::Buf(_) = self.ty(words) {
                let index = self.typed(I64, at);
                self.compute(I64, |dst| Op::Get { dst, buf: words, index })
            } else {
                self.load_at(words, 8 * at, I64)
            };
            self.narrow(word, ty)
        };
        (first..).zip(types).map(&mut read).collect()
    }

    pub(crate) fn write_words(
        &mut self,
        words: Value,
        first: u32,
        values: impl IntoIterator<Item: Into<Operand>>,
    ) {
        for (at, value) in (first..).zip(values) {
            let value = self.typed(I64, value);
            let value = self.widen(value);
            if let Type::Buf(_) = self.ty(words) {
                let index = self.typed(I64, at);
                self.push(Op::Set { buf: words, index, value });
            } else {
                self.store_at(words, 8 * at, I64, value);
            }
        }
    }
}
