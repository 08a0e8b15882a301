//! A script as plain commands, with its modules in the binary format.

use std::fmt;

use anyhow::Result;
use wast::core::{NanPattern, WastArgCore, WastRetCore};
use wast::lexer::Lexer;
use wast::parser::{self, ParseBuffer};
use wast::token::Id;
use wast::{QuoteWat, Wast, WastArg, WastDirective, WastExecute, WastInvoke, WastRet};
use xir_wasm::Feature;
use xirc::xir::{Const, Scalar};

/// A module's bytes, or why its text has none.
pub(super) type Binary = Result<Vec<u8>, String>;

/// The name of an instance; without one, the latest.
pub(super) type Name = Option<String>;

pub(super) enum Command {
    Module(Name, Binary),
    Register(String, Name),
    /// The module is malformed or invalid.
    Refused(Binary),
    Expect(Action, Outcome),
    /// It belongs to a proposal.
    Other(Feature),
}

pub(super) enum Action {
    Instantiate(Binary),
    /// An argument that is not a number is `None`.
    Invoke(Name, String, Vec<Option<Const>>),
    Get(Name, String),
}

pub(super) enum Outcome {
    /// Any results.
    Returns,
    Results(Vec<Pattern>),
    /// With the reference interpreter's message.
    Traps(String),
    Throws,
    Unlinkable,
}

pub(super) enum Pattern {
    Exactly(Const),
    /// A NaN with only the top bit of its payload set.
    CanonicalNan(Scalar),
    /// A NaN with at least that bit set.
    ArithmeticNan(Scalar),
    Either(Vec<Pattern>),
    /// Not a number, so nothing matches.
    Other,
}

impl Pattern {
    pub(super) fn matches(&self, value: Const) -> bool {
        let quiet = if value.ty() == Scalar::F32 { 0x7fc0_0000 } else { 0x7ff8 << 48 };
        match *self {
            Self::Exactly(expected) => value == expected,
            Self::CanonicalNan(ty) => value.ty() == ty && value.bits() & (ty.mask() >> 1) == quiet,
            Self::ArithmeticNan(ty) => value.ty() == ty && value.bits() & quiet == quiet,
            Self::Either(ref patterns) => patterns.iter().any(|pattern| pattern.matches(value)),
            Self::Other => false,
        }
    }

    fn of(expected: &WastRetCore<'_>) -> Self {
        match expected {
            &WastRetCore::I32(value) => Self::Exactly(value.into()),
            &WastRetCore::I64(value) => Self::Exactly(value.into()),
            WastRetCore::F32(pattern) => Self::float(Scalar::F32, pattern, |value| value.bits.into()),
            WastRetCore::F64(pattern) => Self::float(Scalar::F64, pattern, |value| value.bits),
            WastRetCore::Either(choices) => Self::Either(choices.iter().map(Self::of).collect()),
            _ => Self::Other,
        }
    }

    fn float<T>(ty: Scalar, pattern: &NanPattern<T>, bits: impl Fn(&T) -> u64) -> Self {
        match pattern {
            NanPattern::CanonicalNan => Self::CanonicalNan(ty),
            NanPattern::ArithmeticNan => Self::ArithmeticNan(ty),
            NanPattern::Value(value) => Self::Exactly(Const::new(ty, bits(value))),
        }
    }
}

impl fmt::Debug for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exactly(value) => write!(f, "{} {value} ({:#x})", value.ty(), value.bits()),
            Self::CanonicalNan(ty) => write!(f, "{ty} nan:canonical"),
            Self::ArithmeticNan(ty) => write!(f, "{ty} nan:arithmetic"),
            Self::Either(patterns) => write!(f, "one of {patterns:?}"),
            Self::Other => f.write_str("a reference or a vector"),
        }
    }
}

/// The commands of `text`, each with its line.
pub(super) fn parse(text: &str) -> Result<Vec<(usize, Command)>> {
    let mut lexer = Lexer::new(text);
    // The suite tries such characters in names.
    lexer.allow_confusing_unicode(true);
    let locate = |mut error: wast::Error| {
        error.set_text(text);
        error
    };
    let buffer = ParseBuffer::new_with_lexer(lexer).map_err(locate)?;
    let script: Wast<'_> = parser::parse(&buffer).map_err(locate)?;
    let breaks: Vec<_> = text.match_indices('\n').map(|(at, _)| at).collect();
    let line = |offset| breaks.partition_point(|&at| at < offset) + 1;
    Ok(script.directives.into_iter().map(|it| (line(it.span().offset()), command(it))).collect())
}

fn command(directive: WastDirective<'_>) -> Command {
    use WastDirective::*;
    match directive {
        Module(module) => Command::Module(name(module.name()), binary(module)),
        Register { name: alias, module, .. } => Command::Register(alias.into(), name(module)),
        AssertMalformed { module, .. } | AssertInvalid { module, .. } => Command::Refused(binary(module)),
        Invoke(call) => Command::Expect(invoke(call), Outcome::Returns),
        AssertReturn { exec, results, .. } => {
            let pattern = |it| if let WastRet::Core(it) = it { Pattern::of(&it) } else { Pattern::Other };
            Command::Expect(action(exec), Outcome::Results(results.into_iter().map(pattern).collect()))
        }
        AssertTrap { exec, message, .. } => Command::Expect(action(exec), Outcome::Traps(message.into())),
        AssertExhaustion { call, message, .. } => {
            Command::Expect(invoke(call), Outcome::Traps(message.into()))
        }
        AssertUnlinkable { module, .. } => {
            Command::Expect(action(WastExecute::Wat(module)), Outcome::Unlinkable)
        }
        AssertException { exec, .. } => Command::Expect(action(exec), Outcome::Throws),
        Thread(_) | Wait { .. } => Command::Other(Feature::Threads),
        _ => Command::Other(Feature::Other("a script command of another proposal")),
    }
}

fn name(id: Option<Id<'_>>) -> Name {
    id.map(|id| id.name().into())
}

fn binary(mut module: QuoteWat<'_>) -> Binary {
    module.encode().map_err(|error| error.message())
}

fn action(exec: WastExecute<'_>) -> Action {
    match exec {
        WastExecute::Invoke(call) => invoke(call),
        WastExecute::Wat(module) => Action::Instantiate(binary(QuoteWat::Wat(module))),
        WastExecute::Get { module, global, .. } => Action::Get(name(module), global.into()),
    }
}

fn invoke(call: WastInvoke<'_>) -> Action {
    let number = |arg: &WastArg<'_>| match *arg {
        WastArg::Core(WastArgCore::I32(value)) => Some(value.into()),
        WastArg::Core(WastArgCore::I64(value)) => Some(value.into()),
        WastArg::Core(WastArgCore::F32(value)) => Some(Const::new(Scalar::F32, value.bits.into())),
        WastArg::Core(WastArgCore::F64(value)) => Some(Const::new(Scalar::F64, value.bits)),
        _ => None,
    };
    Action::Invoke(name(call.module), call.name.into(), call.args.iter().map(number).collect())
}
