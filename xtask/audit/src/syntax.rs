//! Small questions about tokens.

use std::path::Path;

use proc_macro2::{Ident, Span, TokenStream, TokenTree};

use crate::{Report, Rule};

/// Parses `file`. A file that does not parse is a violation.
pub(crate) fn parse(file: &Path, report: &mut Report) -> Option<syn::File> {
    let parsed = syn::parse_file(&report.read(file)?);
    parsed.map_err(|it| report.add(Rule::Opaque, file, line(it.span()), format!("cannot parse: {it}"))).ok()
}

pub(crate) fn line(span: Span) -> usize {
    span.start().line.max(1)
}

/// The name that `ident` stands for: `r#name` is `name`.
pub(crate) fn name(ident: &Ident) -> String {
    syn::ext::IdentExt::unraw(ident).to_string()
}

pub(crate) fn word(token: &TokenTree) -> Option<String> {
    if let TokenTree::Ident(ident) = token { Some(name(ident)) } else { None }
}

pub(crate) fn is_word(token: &TokenTree, text: &str) -> bool {
    word(token).is_some_and(|word| word == text)
}

pub(crate) fn is_punct(token: &TokenTree, punct: char) -> bool {
    matches!(token, TokenTree::Punct(it) if it.as_char() == punct)
}

pub(crate) fn list(tokens: TokenStream) -> Vec<TokenTree> {
    tokens.into_iter().collect()
}

/// The value of `tokens`, if they are one string literal.
pub(crate) fn string(tokens: &[TokenTree]) -> Option<String> {
    syn::parse2::<syn::LitStr>(tokens.iter().cloned().collect()).ok().map(|it| it.value())
}

/// The attributes that the contents of a `#[...]` can stand for, with every `cfg_attr` opened.
pub(crate) fn attributes(contents: &[TokenTree]) -> Vec<Vec<TokenTree>> {
    match contents {
        [head, TokenTree::Group(arguments)] if is_word(head, "cfg_attr") => {
            list(arguments.stream()).split(|it| is_punct(it, ',')).skip(1).flat_map(attributes).collect()
        }
        _ => vec![contents.to_vec()],
    }
}
