//! Where a token stands.

use proc_macro2::TokenTree;

use crate::rules::PLAIN_MACROS;
use crate::syntax::{is_punct, is_word, word};

/// Keywords that can stand before a negation, as in `if !(...)`.
const BEFORE_NEGATION: &[&str] = &["break", "if", "in", "match", "mut", "return", "while"];

/// The innermost macro around a token, not counting [`PLAIN_MACROS`].
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Macro {
    None,
    Definition,
    Arguments,
}

#[derive(Clone, Copy)]
pub(super) struct Place {
    /// Inside no delimiters.
    pub(super) at_top: bool,
    /// In a `use` declaration.
    pub(super) in_use: bool,
    /// In an item under `#[macro_export]`.
    pub(super) exported: bool,
    pub(super) around: Macro,
}

impl Place {
    pub(super) const FILE: Self = Self { at_top: true, in_use: false, exported: false, around: Macro::None };

    /// Whether a macro could move the token, and so give it any role.
    pub(super) fn in_macro(self) -> bool {
        self.around != Macro::None
    }

    /// The place inside the delimiters that follow `before`.
    pub(super) fn inside(self, before: &[TokenTree]) -> Self {
        let is_custom = |name: String| {
            !PLAIN_MACROS.contains(&name.as_str()) && !BEFORE_NEGATION.contains(&name.as_str())
        };
        let around = match before {
            [.., keyword, bang, _] if is_word(keyword, "macro_rules") && is_punct(bang, '!') => {
                if self.in_macro() { self.around } else { Macro::Definition }
            }
            [.., name, bang] if is_punct(bang, '!') && word(name).is_some_and(is_custom) => Macro::Arguments,
            _ => self.around,
        };
        Self { at_top: false, around, ..self }
    }
}
