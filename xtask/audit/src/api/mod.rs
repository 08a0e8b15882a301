//! Shows that the sealed module is the only way to the realization.
//!
//! A caller that does not name that module starts from the root's exports, and from impls on types that
//! it can name. So the root must export only audited items, and neither those nor such impls may mention
//! any other type of the proof crate.

mod leak;
mod library;
mod resolve;

use std::collections::BTreeSet;

use proc_macro2::Span;
use syn::spanned::Spanned;
use syn::visit::Visit;
use syn::{ImplItem, Item, ItemImpl, Type, Visibility};

use crate::rules::{self, Kind, PROOF, SEALED_MODULE, SEALED_TYPES};
use crate::workspace::{Local, Workspace};
use crate::{Report, Rule, syntax};
use leak::{Exposure, Leaks};
use library::{Binding, Bound, Def, DefId, Library, ROOT, ScopeId, declaration};
use resolve::{Meaning, Names};

pub(crate) fn check(workspace: &Workspace, report: &mut Report) {
    let Some(target) = workspace.member(PROOF).and_then(Local::library) else { return };
    let library = Library::read(target.src_path.as_ref(), report);
    let mut api = Api { names: &Names::new(&library), audited: BTreeSet::new(), report };
    api.sealed_types();
    for binding in library.scopes[ROOT].bindings.iter().filter(|binding| binding.is_public) {
        api.export(binding);
    }
    for (id, def) in library.defs.iter().enumerate() {
        match &def.item {
            Item::Impl(block) => api.impl_block(def.scope, block),
            item if api.audited.contains(&id) => api.audited_item(def.scope, item),
            _ => {}
        }
    }
}

struct Api<'a> {
    names: &'a Names<'a>,
    /// The definitions behind the audited names.
    audited: BTreeSet<DefId>,
    report: &'a mut Report,
}

impl<'a> Api<'a> {
    fn refuse(&mut self, scope: ScopeId, span: Span, message: String) {
        self.report.add(Rule::Api, &self.names.library.scopes[scope].file, syntax::line(span), message);
    }

    fn def(&self, def: DefId) -> &'a Def {
        &self.names.library.defs[def]
    }

    fn is_sealed(&self, scope: ScopeId) -> bool {
        self.names.library.scopes[scope].is_sealed
    }

    /// The rule is empty unless the types that it names exist, and in the sealed module.
    fn sealed_types(&mut self) {
        for name in SEALED_TYPES {
            let is_it = |def: &Def| {
                self.is_sealed(def.scope)
                    && kind(&def.item) == Some(Kind::Type)
                    && declaration(&def.item).is_some_and(|(ident, _)| ident == name)
            };
            if !self.names.library.defs.iter().any(is_it) {
                let message = format!("`{name}` is not defined in the module `{SEALED_MODULE}`");
                self.refuse(ROOT, Span::call_site(), message);
            }
        }
    }

    fn export(&mut self, binding: &Binding) {
        let name = binding.name.as_deref().unwrap_or("*");
        if name == SEALED_MODULE && matches!(binding.to, Bound::Module(_)) {
            return;
        }
        let Some(expected) = rules::audited(name) else {
            return self.refuse(ROOT, binding.span, format!("`{name}` is not in the audited API"));
        };
        let meanings = self.names.meanings(ROOT, binding);
        let mut is_sound = !meanings.is_empty();
        for meaning in meanings {
            match meaning {
                Meaning::Def(id)
                    if kind(&self.def(id).item) == Some(expected) && !self.is_sealed(self.def(id).scope) =>
                {
                    self.audited.insert(id);
                }
                _ => is_sound = false,
            }
        }
        if !is_sound {
            let message =
                format!("`{name}` must be of its audited kind, and defined outside `{SEALED_MODULE}`");
            self.refuse(ROOT, binding.span, message);
        }
    }

    fn audited_item(&mut self, scope: ScopeId, item: &Item) {
        let Item::Struct(item) = item else {
            return self.inspect(scope, Exposure::Public, |it| it.visit_item(item));
        };
        self.inspect(scope, Exposure::Public, |it| it.visit_generics(&item.generics));
        for field in &item.fields {
            let exposure = if is_public(&field.vis) { Exposure::Public } else { Exposure::Private };
            self.inspect(scope, exposure, |it| it.visit_type(&field.ty));
        }
    }

    fn impl_block(&mut self, scope: ScopeId, block: &ItemImpl) {
        let path = block.trait_.as_ref().map(|(path, _)| path);
        if self.is_hidden(scope, &block.self_ty) {
            return self.impl_of_hidden_type(scope, block);
        }
        if path.is_some_and(|path| path.segments[0].ident == "From" && self.is_unambiguous(scope, path)) {
            return self.conversion(scope, block);
        }
        self.inspect(scope, Exposure::Public, |it| {
            it.visit_type(&block.self_ty);
            path.iter().flat_map(|path| &path.segments).for_each(|segment| it.visit_path_segment(segment));
        });
        // A caller cannot name a trait of this crate, so it cannot call its methods.
        let is_own_trait = path.is_some_and(|path| !self.names.types(scope, path).is_empty());
        if !is_own_trait {
            self.inspect(scope, Exposure::Public, |it| it.visit_generics(&block.generics));
        }
        for item in &block.items {
            let is_callable = |visibility| !is_own_trait && (path.is_some() || is_public(visibility));
            match item {
                ImplItem::Fn(it) if !is_callable(&it.vis) => {}
                ImplItem::Const(it) if !is_callable(&it.vis) => {}
                ImplItem::Fn(_) | ImplItem::Const(_) | ImplItem::Type(_) => {
                    self.inspect(scope, Exposure::Public, |it| it.visit_impl_item(item));
                }
                _ => self.refuse(scope, item.span(), "this member of a public type cannot be audited".into()),
            }
        }
    }

    /// A caller has no value of a hidden type, but may pass an audited one to its trait impls.
    fn impl_of_hidden_type(&mut self, scope: ScopeId, block: &ItemImpl) {
        let has_arguments =
            |(path, _): &(syn::Path, _)| path.segments.iter().any(|it| !it.arguments.is_none());
        if !self.is_sealed(scope) && block.trait_.as_ref().is_some_and(has_arguments) {
            self.inspect(scope, Exposure::Private, |it| it.visit_type(&block.self_ty));
        }
    }

    /// `From` takes its argument and gives none. Its reflexive impl keeps the type from being inferred.
    fn conversion(&mut self, scope: ScopeId, block: &ItemImpl) {
        if !self.is_sealed(scope) {
            self.inspect(scope, Exposure::Private, |it| it.visit_item_impl(block));
        }
    }

    /// Whether `ty` is, or refers to, a struct or enum of this crate that is not audited.
    fn is_hidden(&self, scope: ScopeId, ty: &Type) -> bool {
        match ty {
            Type::Reference(it) => self.is_hidden(scope, &it.elem),
            Type::Path(it) if it.qself.is_none() => {
                let defs = self.names.types(scope, &it.path);
                let is_hidden = |def| !self.audited.contains(def) && is_always_a_type(&self.def(*def).item);
                !defs.is_empty() && defs.iter().all(is_hidden) && self.is_unambiguous(scope, &it.path)
            }
            _ => false,
        }
    }

    /// Whether `path` cannot also mean an item of another crate, which shadows this crate's namesake.
    fn is_unambiguous(&self, scope: ScopeId, path: &syn::Path) -> bool {
        let Some(name) = path.segments.last().map(|it| syntax::name(&it.ident)) else { return false };
        let scopes = &self.names.library.scopes;
        let is_foreign =
            |id, it: &Binding| it.name.as_ref() == Some(&name) && self.names.meanings(id, it).is_empty();
        path.leading_colon.is_none()
            && !std::iter::successors(Some(scope), |&id| scopes[id].parent.filter(|_| scopes[id].is_block))
                .any(|id| scopes[id].bindings.iter().any(|it| is_foreign(id, it)))
    }

    /// Reports what the syntax that `visit` walks gives away.
    fn inspect(&mut self, scope: ScopeId, exposure: Exposure, visit: impl FnOnce(&mut Leaks<'_>)) {
        let mut leaks = Leaks::new(self.names, &self.audited, scope, exposure);
        visit(&mut leaks);
        for (span, leak) in leaks.found {
            self.refuse(scope, span, format!("the API outside `{SEALED_MODULE}` reaches {leak}"));
        }
    }
}

fn kind(item: &Item) -> Option<Kind> {
    match item {
        Item::Fn(_) => Some(Kind::Function),
        Item::Struct(_) | Item::Enum(_) => Some(Kind::Type),
        Item::Const(_) => Some(Kind::Const),
        _ => None,
    }
}

/// Under a `cfg`, the name could fall to another crate's type.
fn is_always_a_type(item: &Item) -> bool {
    let attributes = match item {
        Item::Struct(it) => &it.attrs,
        Item::Enum(it) => &it.attrs,
        _ => return false,
    };
    !attributes.iter().any(|it| it.path().is_ident("cfg"))
}

fn is_public(visibility: &Visibility) -> bool {
    matches!(visibility, Visibility::Public(_))
}
