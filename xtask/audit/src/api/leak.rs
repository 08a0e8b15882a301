//! Finds what a signature or a field gives away.

use std::collections::BTreeSet;

use proc_macro2::Span;
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{Item, Type};

use super::library::{Def, DefId, ScopeId, declaration};
use super::resolve::Names;
use crate::rules::SEALED_TYPES;
use crate::syntax;

/// How much a caller sees of a type.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Exposure {
    /// The type itself: of the proof's own types, it may mention only audited ones.
    Public,
    /// Only that it is there: it may be anything that holds no realization.
    Private,
}

pub(super) struct Leaks<'a> {
    names: &'a Names<'a>,
    audited: &'a BTreeSet<DefId>,
    scope: ScopeId,
    exposure: Exposure,
    seen: BTreeSet<DefId>,
    pub(super) found: Vec<(Span, String)>,
}

impl<'a> Leaks<'a> {
    pub(super) fn new(
        names: &'a Names<'a>,
        audited: &'a BTreeSet<DefId>,
        scope: ScopeId,
        exposure: Exposure,
    ) -> Self {
        Self { names, audited, scope, exposure, seen: BTreeSet::new(), found: Vec::new() }
    }

    /// What a mention of `def` gives away.
    fn through(&mut self, def: DefId) -> Option<String> {
        let Def { scope, item } = &self.names.library.defs[def];
        let name = syntax::name(declaration(item)?.0);
        if SEALED_TYPES.contains(&name.as_str()) {
            return Some(format!("`{name}`"));
        }
        if self.audited.contains(&def) {
            return None;
        }
        // A trait's associated types could be anything.
        if matches!(item, Item::Trait(_))
            || (self.exposure == Exposure::Public && !matches!(item, Item::Type(_)))
        {
            return Some(format!("`{name}`, which is not audited"));
        }
        if !self.seen.insert(def) {
            return None;
        }
        let (outer, known) = (std::mem::replace(&mut self.scope, *scope), self.found.len());
        self.visit_item(item);
        self.scope = outer;
        self.found.drain(known..).next().map(|(_, leak)| leak)
    }
}

impl Visit<'_> for Leaks<'_> {
    fn visit_path(&mut self, path: &syn::Path) {
        for def in self.names.types(self.scope, path) {
            let leak = self.through(def);
            self.found.extend(leak.map(|leak| (path.span(), leak)));
        }
        visit::visit_path(self, path);
    }

    fn visit_type(&mut self, ty: &Type) {
        let opaque = match ty {
            Type::ImplTrait(_) => "an `impl Trait`",
            Type::TraitObject(_) => "a `dyn`",
            Type::Macro(_) | Type::Verbatim(_) => "a type that cannot be audited",
            _ => return visit::visit_type(self, ty),
        };
        self.found.push((ty.span(), opaque.to_owned()));
    }

    fn visit_signature(&mut self, signature: &syn::Signature) {
        self.found.extend(signature.asyncness.map(|it| (it.span(), "an `impl Future`".to_owned())));
        visit::visit_signature(self, signature);
    }

    // Values, attributes and visibilities have paths too, but give no type away.
    fn visit_expr(&mut self, _: &syn::Expr) {}
    fn visit_pat(&mut self, _: &syn::Pat) {}
    fn visit_block(&mut self, _: &syn::Block) {}
    fn visit_attribute(&mut self, _: &syn::Attribute) {}
    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}
