//! The shapes of memory, with their C layout.

use std::fmt;

use cranelift_entity::{EntityRef, PrimaryMap};
use hashbrown::HashMap;

use super::{Func, Scalar, Type};
use crate::limits;

crate::id! {
    /// What can stand behind a `ref`. Within one module, equal shapes have equal ids.
    pub Shape, "shape"
}

impl Shape {
    /// The scalar, if it is one.
    pub fn scalar(self) -> Option<Scalar> {
        Scalar::ALL.get(self.index()).copied()
    }
}

impl From<Scalar> for Shape {
    fn from(scalar: Scalar) -> Self {
        Self(scalar as u32)
    }
}

/// One level of a [`Shape`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ShapeData {
    /// A scalar.
    Scalar(Scalar),
    /// `[N x T]`.
    Array(u32, Shape),
    /// `{T, U, …}`.
    Struct(Box<[Shape]>),
    /// `frame<@f>`: a slot for one instance of a coro. Its true size is known only once that coro is laid
    /// out; until then it counts as a word.
    Frame(Func),
}

impl ShapeData {
    /// The shapes one level down, each field or the one element.
    pub fn parts(&self) -> &[Shape] {
        match self {
            Self::Scalar(_) | Self::Frame(_) => &[],
            Self::Array(_, element) => std::slice::from_ref(element),
            Self::Struct(fields) => fields,
        }
    }
}

/// Why an aggregate cannot be made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ShapeError {
    /// It has no elements or fields.
    #[error("an aggregate needs at least one element")]
    Empty,
    /// It is past [`limits::TYPE_NESTING`].
    #[error("type nesting is over the limit of {} levels", limits::TYPE_NESTING)]
    TooDeep,
    /// It is past [`limits::TYPE_BYTES`].
    #[error("the type's size is over the limit of {} bytes", limits::TYPE_BYTES)]
    TooLarge,
    /// It is past [`limits::TYPE_PARTS`].
    #[error("the type is over the limit of {} parts", limits::TYPE_PARTS)]
    TooManyParts,
    /// A part comes from another module.
    #[error("a part of the type belongs to another module")]
    Foreign,
    /// It has a frame where none may be.
    #[error("`frame<@f>` and `[N x frame<@f>]` are the only types that hold a frame")]
    HoldsFrame,
}

#[derive(Clone, Debug)]
struct Entry {
    data: ShapeData,
    size: u32,
    align: u32,
    depth: u32,
    spelt: u32,
    offsets: Box<[u32]>,
}

/// A module's shapes with their C layout. The accessors panic on a shape of another module.
#[derive(Clone, Debug)]
pub struct Shapes {
    entries: PrimaryMap<Shape, Entry>,
    ids: HashMap<ShapeData, Shape>,
    /// The names of the coros that frames name, for printing.
    coros: HashMap<Func, Box<str>>,
}

impl Default for Shapes {
    fn default() -> Self {
        let entry = |&scalar: &Scalar| {
            let (data, size) = (ShapeData::Scalar(scalar), scalar.size());
            Entry { data, size, align: size, depth: 0, spelt: 1, offsets: Box::default() }
        };
        Self { entries: Scalar::ALL.iter().map(entry).collect(), ids: HashMap::new(), coros: HashMap::new() }
    }
}

impl Shapes {
    /// `[len x element]`.
    pub fn array(&mut self, len: u64, element: impl Into<Shape>) -> Result<Shape, ShapeError> {
        let len = u32::try_from(len).map_err(|_| ShapeError::TooLarge)?;
        self.intern(ShapeData::Array(len, element.into()))
    }

    /// `{fields…}`.
    pub fn record(&mut self, fields: impl IntoIterator<Item = Shape>) -> Result<Shape, ShapeError> {
        self.intern(ShapeData::Struct(fields.into_iter().collect()))
    }

    /// `frame<@name>`, where `coro` is the function called `name`.
    pub fn frame(&mut self, coro: Func, name: &str) -> Shape {
        self.coros.insert(coro, name.into());
        self.intern(ShapeData::Frame(coro)).expect("a frame has no parts, so it is within every limit")
    }

    /// The coro `@f`, if `shape` is a `frame<@f>` or an array of them.
    #[inline]
    pub fn frame_of(&self, shape: Shape) -> Option<Func> {
        let element = if let ShapeData::Array(_, element) = *self.data(shape) { element } else { shape };
        if let ShapeData::Frame(coro) = *self.data(element) { Some(coro) } else { None }
    }

    pub(crate) fn coro_name(&self, coro: Func) -> &str {
        self.coros.get(&coro).map_or("", |name| name)
    }

    pub(crate) fn intern(&mut self, data: ShapeData) -> Result<Shape, ShapeError> {
        if let ShapeData::Scalar(scalar) = data {
            return Ok(scalar.into());
        }
        if let Some(&shape) = self.ids.get(&data) {
            return Ok(shape);
        }
        let fit = |size: u64| match size {
            0 => Err(ShapeError::Empty),
            _ if size > u64::from(limits::TYPE_BYTES) => Err(ShapeError::TooLarge),
            _ => Ok(size as u32),
        };
        let (mut end, mut align, mut depth, mut spelt, mut offsets) = (0u32, 1, 0, 1u32, Vec::new());
        if let ShapeData::Frame(_) = data {
            (end, align) = (8, 8);
        }
        for &id in data.parts() {
            let part = self.entries.get(id).ok_or(ShapeError::Foreign)?;
            let frames = matches!((&data, &part.data), (ShapeData::Array(..), ShapeData::Frame(_)));
            if self.frame_of(id).is_some() && !frames {
                return Err(ShapeError::HoldsFrame);
            }
            let offset = end.next_multiple_of(part.align);
            offsets.push(offset);
            end = fit(u64::from(offset) + u64::from(part.size))?;
            (align, depth) = (align.max(part.align), depth.max(part.depth + 1));
            spelt = spelt.saturating_add(part.spelt);
        }
        if spelt > limits::TYPE_PARTS {
            return Err(ShapeError::TooManyParts);
        }
        if depth > limits::TYPE_NESTING {
            return Err(ShapeError::TooDeep);
        }
        let repeat = if let ShapeData::Array(len, _) = data { len } else { 1 };
        let size = fit(u64::from(end.next_multiple_of(align)) * u64::from(repeat))?;
        let shape = self.entries.push(Entry {
            data: data.clone(),
            size,
            align,
            depth,
            spelt,
            offsets: offsets.into(),
        });
        self.ids.insert(data, shape);
        Ok(shape)
    }

    /// Whether `shape` is an id in this table.
    pub fn contains(&self, shape: Shape) -> bool {
        self.entries.is_valid(shape)
    }

    /// The top level of `shape`.
    pub fn data(&self, shape: Shape) -> &ShapeData {
        &self.entries[shape].data
    }

    /// Its size in bytes, padding included.
    pub fn size(&self, shape: Shape) -> u32 {
        self.entries[shape].size
    }

    /// Its alignment in bytes.
    pub fn align(&self, shape: Shape) -> u32 {
        self.entries[shape].align
    }

    /// The byte offset and shape of a field or element, if `index` is in range.
    pub fn part(&self, shape: Shape, index: u64) -> Option<(u32, Shape)> {
        let entry = &self.entries[shape];
        let index = u32::try_from(index).ok()?;
        match entry.data {
            ShapeData::Array(len, element) if index < len => Some((index * self.size(element), element)),
            ShapeData::Struct(ref fields) => {
                Some((*entry.offsets.get(index as usize)?, fields[index as usize]))
            }
            _ => None,
        }
    }

    /// The aggregates, each after its parts.
    pub(crate) fn aggregates(&self) -> impl ExactSizeIterator<Item = &ShapeData> {
        self.entries.values().skip(Scalar::ALL.len()).map(|entry| &entry.data)
    }

    /// `ty` as it is written in XIR text.
    pub fn show(&self, ty: Type) -> impl fmt::Display {
        fmt::from_fn(move |f| match ty {
            Type::Scalar(scalar) => write!(f, "{scalar}"),
            Type::Ref(shape) => write!(f, "ref<{}>", self.show_shape(shape)),
            Type::Buf(scalar) => write!(f, "buf<{scalar}>"),
        })
    }

    /// `shape` as it is written in XIR text.
    pub fn show_shape(&self, shape: Shape) -> impl fmt::Display {
        fmt::from_fn(move |f| self.write(f, shape))
    }

    // The nesting limit bounds this recursion.
    fn write(&self, f: &mut fmt::Formatter<'_>, shape: Shape) -> fmt::Result {
        match self.data(shape) {
            ShapeData::Scalar(scalar) => write!(f, "{scalar}"),
            ShapeData::Frame(coro) => write!(f, "frame<@{}>", self.coro_name(*coro)),
            ShapeData::Array(len, element) => {
                write!(f, "[{len} x ")?;
                self.write(f, *element)?;
                f.write_str("]")
            }
            ShapeData::Struct(fields) => {
                for (at, &field) in fields.iter().enumerate() {
                    f.write_str(if at == 0 { "{" } else { ", " })?;
                    self.write(f, field)?;
                }
                f.write_str("}")
            }
        }
    }
}
