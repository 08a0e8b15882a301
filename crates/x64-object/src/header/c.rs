//! Spelling names, types and words in C. A `$` stands for the object's prefix.

use std::collections::HashMap;

use coro_abi::{Field, Storage};
use xir_core::Scalar;

/// The runs of ASCII letters and digits in `name`, joined by single underscores, since C++ reserves double ones.
pub(crate) fn identifier(name: &str) -> String {
    let runs = name.split(|letter: char| !letter.is_ascii_alphanumeric());
    runs.filter(|run| !run.is_empty()).collect::<Vec<_>>().join("_")
}

/// `name` for a string literal or a comment. Nothing in it can end either, or form a trigraph.
pub(super) fn text(name: &str) -> String {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b" _.-".contains(&byte);
    name.bytes()
        .map(|byte| if plain(byte) { char::from(byte).into() } else { format!("\\{byte:03o}") })
        .collect()
}

/// The identifiers of one scope, each with the last number that was tried after it.
#[derive(Default)]
pub(super) struct Names(HashMap<String, u32>);

impl Names {
    /// An identifier like `name`, with a number after it if another name already came to the same.
    pub(super) fn fresh(&mut self, name: &str) -> String {
        let base = identifier(name);
        let mut chosen = base.clone();
        while self.0.contains_key(&chosen) {
            let tried = self.0.entry(base.clone()).or_default();
            *tried += 1;
            chosen = format!("{base}_{tried}");
        }
        self.0.insert(chosen.clone(), 1);
        chosen
    }
}

pub(super) fn ty(scalar: Scalar) -> &'static str {
    match scalar {
        Scalar::Bool => "bool",
        Scalar::I8 => "int8_t",
        Scalar::I16 => "int16_t",
        Scalar::I32 => "int32_t",
        Scalar::I64 => "int64_t",
        Scalar::F32 => "float",
        Scalar::F64 => "double",
    }
}

/// The type of a buffer's element. Any byte is a valid XIR `bool`, but not a valid C one.
pub(super) fn element(scalar: Scalar) -> &'static str {
    if scalar == Scalar::Bool { "uint8_t" } else { ty(scalar) }
}

/// The value whose bits are `word`.
pub(super) fn value(scalar: Scalar, word: &str) -> String {
    match scalar {
        Scalar::Bool => format!("{word} != 0"),
        Scalar::F32 | Scalar::F64 => format!("$_{scalar}_({word})"),
        _ => format!("({}){word}", ty(scalar)),
    }
}

/// The bits of `value`, zero-extended.
pub(super) fn word(scalar: Scalar, value: &str) -> String {
    match scalar {
        Scalar::F32 | Scalar::F64 => format!("$_{scalar}_bits_({value})"),
        _ => format!("(uint{}_t){value}", 8 * scalar.size()),
    }
}

/// How the frame in `frame`, and in SoA its `lane`, are reached.
#[derive(Clone, Copy)]
pub(super) struct Frame {
    laned: bool,
}

impl Frame {
    pub(super) fn new(storage: Storage) -> Self {
        Self { laned: storage != Storage::Aos }
    }

    /// `text` if functions take a lane.
    pub(super) fn lane(self, text: &str) -> Option<&str> {
        self.laned.then_some(text)
    }

    /// The value of `field`.
    pub(super) fn load(self, field: &Field) -> String {
        let literal = || format!("UINT64_C({:#x})", field.read(&[], 0).bits());
        value(field.ty(), &self.place(field).map_or_else(literal, |place| format!("$_load_({place})")))
    }

    /// Sets `field` to `value`, unless it is a literal.
    pub(super) fn store(self, field: &Field, value: &str) -> String {
        let store = |place| format!("$_store_({place}, {})", word(field.ty(), value));
        self.place(field).map_or_else(|| format!("(void){value}"), store)
    }

    fn place(self, field: &Field) -> Option<String> {
        let (first, second) = (field.offset(0)?, field.offset(1)?);
        let lane = if self.laned { format!(" + {} * lane", second - first) } else { String::new() };
        Some(format!("frame->bytes + {first}{lane}, {}, {}", field.shift(), field.bits()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_come_to_the_same_identifier_are_numbered() {
        let mut names = Names::default();
        let fresh = ["a.b", "a_b_3", "a__b", "_a-b.", "a_b_2"].map(|name| names.fresh(name));
        assert_eq!(fresh, ["a_b", "a_b_3", "a_b_2", "a_b_4", "a_b_2_2"]);
    }

    #[test]
    fn text_cannot_escape_its_place() {
        assert_eq!(text("a*/\"\\\n??/$@é"), r"a\052\057\042\134\012\077\077\057\044\100\303\251");
    }
}
