//! From `--arg` to the root's scalars and buffers.

use std::path::Path;

use serde::{Deserialize, Serialize};
use xir_core::host::Buffer;
use xir_core::{Const, Function, Scalar, Seal, Type};

use crate::cli::{Failure, files};

/// A parameter of the root.
pub(super) struct Param {
    pub(super) name: String,
    pub(super) ty: Type,
}

impl Param {
    pub(super) fn all(root: &Function) -> Vec<Self> {
        let name = |param| root.show(param).to_string().split_off(1);
        root.params.iter().map(|&param| Self { name: name(param), ty: root.values.ty(param) }).collect()
    }

    fn wrong(&self, why: impl std::fmt::Display) -> Failure {
        Failure::usage(format_args!("--arg for `%{}`: {why}", self.name))
    }
}

/// Names what a buffer held when it was given, so that a restored run can tell the same `--arg` from a new one.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Origin(Seal);

impl Origin {
    fn of(bytes: &[u8]) -> Self {
        Self(Seal::of_bytes("xirc buffer argument 1", bytes))
    }
}

/// A buffer parameter's value.
pub(super) struct Named {
    pub(super) name: String,
    pub(super) buffer: Buffer,
    pub(super) origin: Origin,
}

/// The root's arguments, each kind in order.
#[derive(Default)]
pub(super) struct Values {
    pub(super) scalars: Vec<Const>,
    pub(super) buffers: Vec<Named>,
}

impl Values {
    /// Reads one of `texts` for each of `params`.
    pub(super) fn parse<'a>(
        params: impl IntoIterator<Item = &'a Param>,
        texts: &[String],
    ) -> Result<Self, Failure> {
        let params: Vec<_> = params.into_iter().collect();
        if params.len() != texts.len() {
            let names: String = params.iter().map(|param| format!(" %{}", param.name)).collect();
            let (wanted, given, colon) = (params.len(), texts.len(), if names.is_empty() { "" } else { ":" });
            return Err(Failure::usage(format_args!(
                "got {given} --arg, but the root needs {wanted}{colon}{names}"
            )));
        }
        let mut values = Self::default();
        for (param, text) in params.into_iter().zip(texts) {
            match param.ty {
                Type::Scalar(ty) => {
                    values.scalars.push(Const::parse(ty, text.trim()).map_err(|e| param.wrong(e))?)
                }
                Type::Buf(element) => values.buffers.push(buffer(param, element, text)?),
                _ => return Err(param.wrong("it is neither a scalar nor a buffer")),
            }
        }
        Ok(values)
    }

    /// The same for `count` instances, whose number is the first parameter.
    pub(super) fn parse_numbered(params: &[Param], texts: &[String], count: u32) -> Result<Self, Failure> {
        let number = params.first().and_then(|param| param.ty.scalar()).filter(|ty| ty.is_int());
        let ty = number
            .ok_or_else(|| Failure::usage("--instances needs a root whose first parameter is an integer"))?;
        if u64::from(count.saturating_sub(1)) > ty.mask() {
            return Err(Failure::usage(format_args!("the numbers of {count} instances do not fit {ty}")));
        }
        let mut values = Self::parse(&params[1..], texts)?;
        values.scalars.insert(0, Const::new(ty, 0));
        Ok(values)
    }
}

fn buffer(param: &Param, element: Scalar, text: &str) -> Result<Named, Failure> {
    let named = |buffer, origin| Named { name: param.name.clone(), buffer, origin: Origin::of(origin) };
    let raw = |bytes: &[u8]| from_bytes(element, bytes).map_err(|why| param.wrong(why));
    if let Some(path) = text.strip_prefix('@') {
        let bytes = files::read(Path::new(path), files::DATA_BYTES)?;
        return Ok(Named { name: param.name.clone(), buffer: raw(&bytes)?, origin: Origin::of(&bytes) });
    }
    let buffer = match text.strip_prefix("str:") {
        Some(string) if element == Scalar::I8 => raw(string.as_bytes())?,
        Some(_) => return Err(param.wrong(format_args!("a string is a buf<i8>, not a buf<{element}>"))),
        None => from_list(element, text).map_err(|why| param.wrong(why))?,
    };
    Ok(named(buffer, text.as_bytes()))
}

type Wrong = Box<dyn std::error::Error>;

fn from_bytes(element: Scalar, bytes: &[u8]) -> Result<Buffer, Wrong> {
    let (len, size) = (bytes.len() as u64, u64::from(element.size()));
    if !len.is_multiple_of(size) {
        return Err(format!("{len} bytes are not a whole number of {element} values").into());
    }
    let mut buffer = Buffer::zeroed(element, len / size)?;
    buffer.bytes_mut().copy_from_slice(bytes);
    Ok(buffer)
}

/// Reads `[V, V*COUNT, …]`. Zeros are not written, so that a huge buffer of them takes no memory.
fn from_list(element: Scalar, text: &str) -> Result<Buffer, Wrong> {
    let items = text.trim().strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    let items = items.ok_or("a buffer is `[1,2,3]`, `[]`, `[V*COUNT]`, `@FILE` or `str:TEXT`")?.trim();
    let (mut runs, mut len) = (Vec::new(), 0_u64);
    for item in items.split_terminator(',') {
        let (value, count) = item.split_once('*').unwrap_or((item, "1"));
        let count: u64 = count.trim().parse().map_err(|_| format!("`{count}` is not a count"))?;
        runs.push((len, count, Const::parse(element, value.trim())?));
        len = len.saturating_add(count);
    }
    let mut buffer = Buffer::zeroed(element, len)?;
    for (start, count, value) in runs.into_iter().filter(|run| run.2.bits() != 0) {
        buffer.share().slice(start, count)?.memory().fill(value);
    }
    Ok(buffer)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_mixes_values_and_runs() {
        let read = |text| from_list(Scalar::I8, text).map(|buffer| buffer.bytes().to_vec()).ok();
        assert_eq!(read("[ 1, -1*2 ,0*1, 7*0,3 ]"), Some(vec![1, 255, 255, 0, 3]));
        assert_eq!(read("[ ]"), Some(vec![]));
        for wrong in ["1", "[1", "[,]", "[256]", "[1*-1]", "[1*2*3]", "[1*18446744073709551615,1]"] {
            assert_eq!(read(wrong), None, "{wrong}");
        }
    }
}
