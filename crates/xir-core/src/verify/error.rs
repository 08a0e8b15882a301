//! What the verifier reports.

use std::fmt;

use crate::{Block, Func, FuncTable, Module, Pos};

/// The most errors reported at once.
pub(super) const MOST: usize = 10;

/// A line of a module.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Place {
    /// No one function.
    Module,
    /// A function's header.
    Header(Func),
    /// A block's label.
    Label(Func, Block),
    /// A block's `resume`.
    Resume(Func, Block),
    /// An instruction, by its index in the block.
    Inst(Func, Block, usize),
    /// A block's terminator.
    Term(Func, Block),
    /// A table of functions.
    Table(FuncTable),
}

/// One broken rule.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VerifyError {
    place: Place,
    pos: Option<Pos>,
    context: String,
    subject: String,
    message: String,
}

/// A broken rule that has no place yet: the offending word, and the message. The box keeps the result of each
/// rule in a register.
pub(super) struct Fault(Box<(String, String)>);

/// Returns a [`Fault`] about `$subject`.
macro_rules! refuse {
    ($subject:expr, $($message:tt)*) => {
        return Err($crate::verify::error::Fault::new(&$subject, format!($($message)*)))
    };
}
pub(super) use refuse;

impl Fault {
    #[cold]
    pub(super) fn new(subject: impl fmt::Display, message: String) -> Self {
        Self(Box::new((subject.to_string(), message)))
    }

    #[cold]
    pub(super) fn at(self, module: &Module, place: Place) -> VerifyError {
        let mut context = match place {
            Place::Module | Place::Table(_) => String::new(),
            Place::Header(func) => format!("@{}: ", module.funcs[func].name),
            Place::Label(func, block)
            | Place::Resume(func, block)
            | Place::Inst(func, block, _)
            | Place::Term(func, block) => {
                let func = &module.funcs[func];
                format!("@{}, block {}: ", func.name, func.show_block(block))
            }
        };
        let pos = match place {
            Place::Inst(func, block, at) => module.funcs[func].blocks[block].insts[at].pos,
            Place::Term(func, block) => module.funcs[func].blocks[block].term_pos,
            _ => None,
        };
        if let Some(pos) = pos {
            context = format!("{}: {context}", module.show_pos(pos));
        }
        let (subject, message) = *self.0;
        VerifyError { place, pos, context, subject, message }
    }
}

impl VerifyError {
    /// Where the rule is broken.
    pub fn place(&self) -> Place {
        self.place
    }

    /// The front end's position for that line, if it has one.
    pub fn pos(&self) -> Option<Pos> {
        self.pos
    }

    /// The offending name or word, as the text spells it.
    pub fn subject(&self) -> &str {
        &self.subject
    }

    /// What is wrong, without the place.
    pub fn message(&self) -> &str {
        &self.message
    }
}

impl fmt::Display for VerifyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.context, self.message)
    }
}

impl std::error::Error for VerifyError {}

/// One or more broken rules, printed a line each.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VerifyErrors(Vec<VerifyError>);

impl VerifyErrors {
    pub(super) fn of(mut errors: Vec<VerifyError>) -> Result<(), Self> {
        errors.truncate(MOST);
        if errors.is_empty() { Ok(()) } else { Err(Self(errors)) }
    }

    /// The errors.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &VerifyError> {
        self.0.iter()
    }
}

impl fmt::Display for VerifyErrors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.iter().map(VerifyError::to_string).collect::<Vec<_>>().join("\n"))
    }
}

impl std::error::Error for VerifyErrors {}
