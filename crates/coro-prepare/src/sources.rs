//! Which value of the source each prepared value stands for.

use xir_core::entity::SecondaryMap;
use xir_core::{Func, Type, Value, Values};

/// A value of the source module.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Source {
    /// Its function.
    pub func: Func,
    /// The value. If that is a `ref`, what stands for it is its pointee, or an index on the way there.
    pub value: Value,
    /// Whether that pointee is kept in another representation: as a column of an array of structs, or as bits.
    pub is_rearranged: bool,
}

/// The source of each value of one coro. A temporary that a pass made has none.
#[derive(Debug, Default)]
pub(crate) struct Sources(pub(crate) SecondaryMap<Value, Option<Source>>);

impl Sources {
    /// Each of `values`, which are those of `func`, stands for itself.
    pub(crate) fn identity(func: Func, values: &Values) -> Self {
        let mut sources = SecondaryMap::new();
        sources.resize(values.len());
        sources
            .iter_mut()
            .for_each(|(value, source)| *source = Some(Source { func, value, is_rearranged: false }));
        Self(sources)
    }

    /// A new variable of type `ty`, with the name and the source of `model`.
    pub(crate) fn derive(&mut self, values: &mut Values, model: Value, ty: impl Into<Type>) -> Value {
        let value = values.var(ty);
        values.names.share(model, value);
        self.0[value] = self.0[model];
        value
    }

    /// As [`Self::derive`], for memory that holds the pointee of `model` in another representation.
    pub(crate) fn rearrange(&mut self, values: &mut Values, model: Value, ty: Type) -> Value {
        let value = self.derive(values, model, ty);
        self.0[value] = self.0[value].map(|source| Source { is_rearranged: true, ..source });
        value
    }
}
