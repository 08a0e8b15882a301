//! How LLVM spells types, operands and text.

use std::fmt::{self, Display};

use xir_core::{Const, Function, Scalar, Type, Value};

/// A scalar type.
#[derive(Clone, Copy)]
pub(crate) struct Ty(pub(crate) Scalar);

impl Ty {
    /// The type that holds it in memory.
    pub(crate) fn stored(self) -> Self {
        if self.0 == Scalar::Bool { Self(Scalar::I8) } else { self }
    }

    /// Its part in the name of an intrinsic.
    pub(crate) fn suffix(self) -> &'static str {
        self.0.name()
    }

    /// The attribute with which it is given to C. Every ABI either asks for that extension or ignores the upper
    /// bits, so extending all that we give, and trusting nothing that we take, suits them all.
    pub(crate) fn extension(self) -> &'static str {
        match self.0 {
            Scalar::Bool => " zeroext",
            Scalar::I8 | Scalar::I16 | Scalar::I32 => " signext",
            _ => "",
        }
    }
}

impl Display for Ty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.0 {
            Scalar::Bool => "i1",
            Scalar::F32 => "float",
            Scalar::F64 => "double",
            int => int.name(),
        })
    }
}

/// An operand, without its type. Only numbers name locals, so no name in a module can clash or need quoting.
#[derive(Clone, Copy)]
pub(crate) enum Operand {
    Literal(Const),
    Value(Value),
    /// The length that goes with a buffer parameter.
    Length(Value),
    Temp(u32),
}

impl Operand {
    pub(crate) fn word(value: u64) -> Self {
        Self::Literal(Const::new(Scalar::I64, value))
    }
}

impl Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Value(value) => write!(f, "%{value}"),
            Self::Length(buf) => write!(f, "%{buf}.len"),
            Self::Temp(number) => write!(f, "%t{number}"),
            Self::Literal(literal) => match literal.ty() {
                Scalar::Bool => write!(f, "{literal}"),
                // LLVM spells a float as a double, and converting to that would quieten a NaN.
                Scalar::F32 => write!(f, "bitcast (i32 {} to float)", literal.bits()),
                Scalar::F64 => write!(f, "0x{:016X}", literal.bits()),
                _ => write!(f, "{}", literal.signed()),
            },
        }
    }
}

/// `items` with commas between.
pub(crate) fn commas(items: impl IntoIterator<Item: Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// Whether `name` has only the characters of a C identifier.
pub(crate) fn is_word(name: &str) -> bool {
    name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// The parameters of `func`, with their names. Those that go to C are `extended`.
pub(crate) fn params(func: &Function, extended: bool) -> impl Iterator<Item = String> {
    func.params.iter().map(move |&param| match func.values.ty(param) {
        Type::Scalar(ty) => format!("{}{} %{param}", Ty(ty), if extended { Ty(ty).extension() } else { "" }),
        Type::Buf(_) => format!("ptr %{param}, i64 {}", Operand::Length(param)),
        _ => format!("ptr %{param}"),
    })
}

/// The parameters that pass a `ty`, without names.
pub(crate) fn passed(ty: Type) -> String {
    match ty {
        Type::Scalar(ty) => Ty(ty).to_string(),
        Type::Buf(_) => "ptr, i64".into(),
        _ => "ptr".into(),
    }
}

/// The type that a function with `results` returns. One that `can_fail` adds a status and a payload.
pub(crate) fn returned(results: &[Scalar], can_fail: bool) -> String {
    let failure: &[_] = if can_fail { &[Scalar::I32, Scalar::I64] } else { &[] };
    let results = &[results, failure].concat()[..];
    match results {
        [] => "void".into(),
        &[only] => Ty(only).to_string(),
        _ => format!("{{ {} }}", commas(results.iter().map(|&ty| Ty(ty)))),
    }
}

/// `bytes` between quotes.
pub(crate) fn quoted(bytes: &[u8]) -> impl Display {
    fmt::from_fn(move |f| {
        f.write_str("\"")?;
        for &byte in bytes {
            let plain = byte.is_ascii_graphic() && !matches!(byte, b'"' | b'\\');
            if plain { write!(f, "{}", char::from(byte)) } else { write!(f, "\\{byte:02X}") }?;
        }
        f.write_str("\"")
    })
}
