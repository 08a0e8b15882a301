//! The identifiers that matter, and where each may stand.
//!
//! Any path into the sealed module spells the module's name, and starts from the proof crate's name.
//! Both are checked, so no import or macro has to be resolved.

use proc_macro2::{Delimiter, Ident, Span, TokenTree};

use super::Scan;
use super::place::{Macro, Place};
use crate::Rule;
use crate::rules::{self, PLAIN_MACROS, PROOF, RUNTIME, SEALED_MODULE, SEALED_TYPES, VULKAN};
use crate::syntax::{self, is_punct, is_word};

impl Scan<'_> {
    pub(super) fn word(&mut self, ident: &Ident, before: &[TokenTree], after: &[TokenTree], place: Place) {
        let (name, span) = (syntax::name(ident), ident.span());
        if !self.owner.is_proof {
            self.authority(&name, span, before, after, place);
        } else if name == "macro_export" {
            self.refuse(Rule::Api, span, "the proof crate may export no macro");
        }
        // Comparing `ident`, not `name`, tells a keyword from a raw identifier.
        if ident == "unsafe" || name == "global_asm" {
            self.unsafe_code(span, place);
        } else if ident == "mod" && place.in_macro() && !is_inline_module(after, place) {
            self.refuse(Rule::Opaque, span, "a macro could give this module any path");
        } else if name == "include" {
            self.inclusion(span, after, place);
        } else if hides_plain_macro(&name, after, place) {
            self.refuse(Rule::Opaque, span, "this could take the name of a standard macro");
        }
    }

    fn authority(&mut self, name: &str, span: Span, before: &[TokenTree], after: &[TokenTree], place: Place) {
        if SEALED_TYPES.contains(&name) {
            self.refuse(Rule::Authority, span, format!("only `{PROOF}` and its tests may consume `{name}`"));
        } else if name == SEALED_MODULE {
            let in_path = place.in_use || after_separator(after).is_some() || ends_in_separator(before);
            if place.in_macro() || (in_path && self.owner.reaches_proof) {
                self.refuse(Rule::Authority, span, format!("only `{PROOF}` may name the module `{name}`"));
            }
        } else if self.owner.proof_names.iter().any(|it| it == name)
            && !after_separator(after).is_some_and(is_audited)
        {
            let message = format!("`{name}` may only lead to an audited item, and not be renamed or globbed");
            self.refuse(Rule::Authority, span, message);
        }
    }

    pub(super) fn unsafe_code(&mut self, span: Span, place: Place) {
        if !self.owner.is_runtime {
            self.refuse(Rule::Unsafe, span, format!("unsafe code belongs in `{RUNTIME}` or `{VULKAN}`"));
        } else if place.exported {
            self.refuse(Rule::Unsafe, span, "an exported macro carries unsafe code into other crates");
        }
    }

    fn inclusion(&mut self, span: Span, after: &[TokenTree], place: Place) {
        match after {
            [bang, TokenTree::Group(path), ..] if is_punct(bang, '!') => {
                self.load(span, &syntax::list(path.stream()), !place.in_macro());
            }
            _ if place.in_use || place.in_macro() => {
                self.refuse(Rule::Opaque, span, "`include` may not be renamed or passed to a macro");
            }
            _ => {}
        }
    }
}

/// The token after a leading `::`.
fn after_separator(tokens: &[TokenTree]) -> Option<&TokenTree> {
    tokens.get(2).filter(|_| ends_in_separator(&tokens[..2]))
}

fn ends_in_separator(tokens: &[TokenTree]) -> bool {
    matches!(tokens, [.., a, b] if is_punct(a, ':') && is_punct(b, ':'))
}

/// Whether `token` is an audited item, or a list of imports that each start with one.
fn is_audited(token: &TokenTree) -> bool {
    match token {
        TokenTree::Group(group) => {
            let imports = syntax::list(group.stream());
            imports.split(|it| is_punct(it, ',')).filter_map(<[_]>::first).all(is_audited)
        }
        _ => syntax::word(token).is_some_and(|name| rules::audited(&name).is_some()),
    }
}

/// Whether the tokens after `mod` give it a body that no further macro can take away.
fn is_inline_module(after: &[TokenTree], place: Place) -> bool {
    let body = after.iter().filter(|it| !is_punct(it, '$')).nth(1);
    place.around == Macro::Definition
        && matches!(body, Some(TokenTree::Group(it)) if it.delimiter() == Delimiter::Brace)
}

/// Whether the word `name` starts to bind a name that is, or may become, one of [`PLAIN_MACROS`].
fn hides_plain_macro(name: &str, after: &[TokenTree], place: Place) -> bool {
    let bound = match name {
        "macro_rules" => after.get(1),
        "as" if place.in_use => after.first(),
        _ => return false,
    };
    bound.is_none_or(|it| is_punct(it, '$') || PLAIN_MACROS.iter().any(|plain| is_word(it, plain)))
}
