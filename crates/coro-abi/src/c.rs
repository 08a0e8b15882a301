//! Spelling an interface in C, for the back ends of this release that write a header. It is no part of the API.
//!
//! A `$` stands for the prefix of the header's names.

use std::collections::HashMap;

use xir_core::Scalar;

use crate::{Field, Interface, Storage};

/// The functions that [`value`], [`word`] and [`Frame`] call.
pub const WORDS: &str = include_str!("words.h");

/// The runs of ASCII letters and digits in `name`, joined by single underscores, since C++ reserves double ones.
pub fn identifier(name: &str) -> String {
    let runs = name.split(|letter: char| !letter.is_ascii_alphanumeric());
    runs.filter(|run| !run.is_empty()).collect::<Vec<_>>().join("_")
}

/// `name` for a string literal or a comment. Nothing in it can end either, or form a trigraph.
pub fn text(name: &str) -> String {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b" _.-".contains(&byte);
    name.bytes()
        .map(|byte| if plain(byte) { char::from(byte).into() } else { format!("\\{byte:03o}") })
        .collect()
}

/// The identifiers of one scope, each with the last number that was tried after it.
#[derive(Default)]
pub struct Names(HashMap<String, u32>);

impl Names {
    /// An identifier like `name`, with a number after it if another name already came to the same.
    pub fn fresh(&mut self, name: &str) -> String {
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

/// The C type of `scalar`.
pub fn ty(scalar: Scalar) -> &'static str {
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
pub fn element(scalar: Scalar) -> &'static str {
    if scalar == Scalar::Bool { "uint8_t" } else { ty(scalar) }
}

/// The value whose bits are `word`.
pub fn value(scalar: Scalar, word: &str) -> String {
    match scalar {
        Scalar::Bool => format!("{word} != 0"),
        Scalar::F32 | Scalar::F64 => format!("$_{scalar}_({word})"),
        _ => format!("({}){word}", ty(scalar)),
    }
}

/// The bits of `value`, zero-extended.
pub fn word(scalar: Scalar, value: &str) -> String {
    match scalar {
        Scalar::F32 | Scalar::F64 => format!("$_{scalar}_bits_({value})"),
        _ => format!("(uint{}_t){value}", 8 * scalar.size()),
    }
}

/// How the frame in `frame`, and in SoA its `lane`, are reached.
#[derive(Clone, Copy)]
pub struct Frame {
    laned: bool,
}

impl Frame {
    /// The frames of `storage`.
    pub fn new(storage: Storage) -> Self {
        Self { laned: storage != Storage::Aos }
    }

    /// `text` if functions take a lane.
    pub fn lane(self, text: &str) -> Option<&str> {
        self.laned.then_some(text)
    }

    /// The value of `field`.
    pub fn load(self, field: &Field) -> String {
        let literal = || format!("UINT64_C({:#x})", field.read(&[], 0).bits());
        value(field.ty(), &self.place(field).map_or_else(literal, |place| format!("$_load_({place})")))
    }

    /// Sets `field` to `value`, unless it is a literal.
    pub fn store(self, field: &Field, value: &str) -> String {
        let store = |place| format!("$_store_({place}, {})", word(field.ty(), value));
        self.place(field).map_or_else(|| format!("(void){value}"), store)
    }

    fn place(self, field: &Field) -> Option<String> {
        let (first, second) = (field.offset(0)?, field.offset(1)?);
        let lane = if self.laned { format!(" + {} * lane", second - first) } else { String::new() };
        Some(format!("frame->bytes + {first}{lane}, {}, {}", field.shift(), field.bits()))
    }
}

/// A getter for each export and each binding that is read, and a setter for each that is written.
pub fn accessors(interface: &Interface, frame: Frame) -> String {
    accessors_of_root(interface, frame, "", &mut Names::default())
}

/// As [`accessors`], for one of several roots, whose names have `suffix` after their first word.
pub fn accessors_of_root(interface: &Interface, frame: Frame, suffix: &str, names: &mut Names) -> String {
    let mut out = String::new();
    let lane = frame.lane(", size_t lane").unwrap_or("");
    let mut define = |name: String, field: &Field, [gets, sets]: [bool; 2]| {
        let (ty, unused) =
            (ty(field.ty()), frame.lane("(void)frame, (void)lane; ").unwrap_or("(void)frame; "));
        let unused = if field.offset(0).is_none() { unused } else { "" };
        if gets {
            let (name, value) = (names.fresh(&format!("get{suffix}_{name}")), frame.load(field));
            out += &format!("static inline {ty} $_{name}(const $_frame{suffix} *frame{lane}) {{\n");
            out += &format!("    {unused}return {value};\n}}\n");
        }
        if sets {
            let (name, store) = (names.fresh(&format!("set{suffix}_{name}")), frame.store(field, "value"));
            out += &format!("static inline void $_{name}($_frame{suffix} *frame{lane}, {ty} value) {{\n");
            out += &format!("    {unused}{store};\n}}\n");
        }
    };
    for token in interface.tokens() {
        for export in token.exports() {
            define(format!("{}_{}", token.name(), export.name()), export.field(), [true, false]);
        }
        for ext in token.extensions() {
            for (at, binding) in ext.bindings().iter().enumerate() {
                let access = [binding.access().reads(), binding.access().writes()];
                define(format!("{}_{}_{at}", token.name(), ext.name()), binding.field(), access);
            }
        }
    }
    out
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
