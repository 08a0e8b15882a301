//! Reads the proof crate's library into scopes and definitions.
//!
//! Every `cfg` but `test` counts as true, so a name can have several meanings. Whatever could define a
//! type or an impl out of sight is refused here, so that an unknown name is known to be foreign.

use std::path::{Path, PathBuf};

use proc_macro2::{Span, TokenStream, TokenTree};
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{Attribute, Ident, Item, ItemMod, UseTree, Visibility};

use crate::rules::SEALED_MODULE;
use crate::{Report, Rule, syntax};

pub(super) type ScopeId = usize;
pub(super) type DefId = usize;
pub(super) const ROOT: ScopeId = 0;

/// The words with which a macro could add a type, a name for one, or a method.
const DEFINING_WORDS: &[&str] =
    &["enum", "extern", "impl", "include", "mod", "struct", "trait", "type", "use"];

/// A module or a block.
pub(super) struct Scope {
    pub(super) file: PathBuf,
    pub(super) parent: Option<ScopeId>,
    pub(super) is_block: bool,
    /// Whether it lies in the sealed module.
    pub(super) is_sealed: bool,
    pub(super) bindings: Vec<Binding>,
}

pub(super) struct Binding {
    /// `None` for a glob import.
    pub(super) name: Option<String>,
    pub(super) is_public: bool,
    pub(super) span: Span,
    pub(super) to: Bound,
}

pub(super) enum Bound {
    Module(ScopeId),
    Def(DefId),
    Import(Vec<String>),
}

/// An item other than a module or an import.
pub(super) struct Def {
    pub(super) scope: ScopeId,
    pub(super) item: Item,
}

#[derive(Default)]
pub(super) struct Library {
    pub(super) scopes: Vec<Scope>,
    pub(super) defs: Vec<Def>,
}

impl Library {
    pub(super) fn read(root: &Path, report: &mut Report) -> Self {
        let mut library = Self::default();
        let file = root.to_owned();
        library.scopes.push(Scope {
            file,
            parent: None,
            is_block: false,
            is_sealed: false,
            bindings: vec![],
        });
        let dir = root.with_file_name("");
        Reader { library: &mut library, report, scope: ROOT, dir }.read_file();
        library
    }
}

struct Reader<'a> {
    library: &'a mut Library,
    report: &'a mut Report,
    scope: ScopeId,
    /// Where the files of this scope's modules are.
    dir: PathBuf,
}

impl Reader<'_> {
    fn here(&self) -> &Scope {
        &self.library.scopes[self.scope]
    }

    fn refuse(&mut self, span: Span, message: &str) {
        self.report.add(Rule::Api, &self.library.scopes[self.scope].file, syntax::line(span), message);
    }

    fn read_file(&mut self) {
        if let Some(file) = syntax::parse(&self.library.scopes[self.scope].file, self.report) {
            self.visit_file(&file);
        }
    }

    /// Opens a scope in `file`: the module `name`, or a block.
    fn enter(&mut self, file: PathBuf, name: Option<&str>) -> Reader<'_> {
        let is_sealed = self.here().is_sealed || (self.scope == ROOT && name == Some(SEALED_MODULE));
        let (scope, parent) = (self.library.scopes.len(), Some(self.scope));
        self.library.scopes.push(Scope {
            file,
            parent,
            is_block: name.is_none(),
            is_sealed,
            bindings: vec![],
        });
        Reader { library: self.library, report: self.report, scope, dir: self.dir.join(name.unwrap_or("")) }
    }

    fn bind(&mut self, name: Option<String>, span: Span, visibility: &Visibility, to: Bound) {
        let is_public = matches!(visibility, Visibility::Public(_));
        self.library.scopes[self.scope].bindings.push(Binding { name, is_public, span, to });
    }

    fn module(&mut self, module: &ItemMod) {
        let (name, span) = (syntax::name(&module.ident), module.ident.span());
        self.bind(Some(name.clone()), span, &module.vis, Bound::Module(self.library.scopes.len()));
        if module.attrs.iter().any(may_set_path) {
            self.refuse(span, "the proof's library may not use `#[path]`");
        }
        if module.content.is_some() {
            visit::visit_item_mod(&mut self.enter(self.here().file.clone(), Some(&name)), module);
        } else {
            let flat = self.dir.join(format!("{name}.rs"));
            let file = if flat.is_file() { flat } else { self.dir.join(&name).join("mod.rs") };
            self.enter(file, Some(&name)).read_file();
        }
    }

    fn import(&mut self, tree: &UseTree, mut path: Vec<String>, visibility: &Visibility) {
        let (source, bound) = match tree {
            UseTree::Path(it) => {
                path.push(syntax::name(&it.ident));
                return self.import(&it.tree, path, visibility);
            }
            UseTree::Group(it) => {
                return it.items.iter().for_each(|it| self.import(it, path.clone(), visibility));
            }
            UseTree::Glob(it) => return self.bind(None, it.span(), visibility, Bound::Import(path)),
            UseTree::Name(it) => (&it.ident, &it.ident),
            UseTree::Rename(it) => (&it.ident, &it.rename),
        };
        if source != "self" || path.is_empty() {
            path.push(syntax::name(source));
        }
        let name = if bound == "self" { path.last().cloned() } else { Some(syntax::name(bound)) };
        self.bind(name, bound.span(), visibility, Bound::Import(path));
    }

    fn define(&mut self, item: &Item) {
        if let Some((ident, visibility)) = declaration(item) {
            self.bind(
                Some(syntax::name(ident)),
                ident.span(),
                visibility,
                Bound::Def(self.library.defs.len()),
            );
        }
        self.library.defs.push(Def { scope: self.scope, item: item.clone() });
        visit::visit_item(self, item);
    }

    fn macro_tokens(&mut self, tokens: TokenStream) {
        for token in tokens {
            if let TokenTree::Group(group) = &token {
                self.macro_tokens(group.stream());
            } else if DEFINING_WORDS.iter().any(|word| syntax::is_word(&token, word)) {
                self.refuse(token.span(), "the proof's library may not define types or impls in a macro");
            }
        }
    }
}

impl Visit<'_> for Reader<'_> {
    fn visit_item(&mut self, item: &Item) {
        match item {
            Item::Mod(it) if it.attrs.iter().any(is_cfg_test) => {}
            Item::Impl(it) if it.attrs.iter().any(is_cfg_test) => {}
            Item::Mod(it) => self.module(it),
            Item::Use(it) => self.import(&it.tree, Vec::new(), &it.vis),
            Item::ExternCrate(it) if it.ident == "self" || matches!(it.vis, Visibility::Public(_)) => {
                self.refuse(it.ident.span(), "the proof's library may not rename itself or export a crate");
            }
            Item::Macro(it) if it.ident.is_none() && self.scope == ROOT => {
                self.refuse(it.mac.span(), "a macro in the root module could export anything");
            }
            Item::ForeignMod(_) | Item::Verbatim(_) => {
                self.refuse(item.span(), "this item cannot be audited")
            }
            _ => self.define(item),
        }
    }

    fn visit_block(&mut self, block: &syn::Block) {
        visit::visit_block(&mut self.enter(self.here().file.clone(), None), block);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        let name = call.path.segments.last().map(|it| syntax::name(&it.ident)).unwrap_or_default();
        if name == "include" {
            self.refuse(call.path.span(), "the proof's library may not use `include!`");
        }
        self.macro_tokens(call.tokens.clone());
    }
}

/// The name and visibility of an item that has them.
pub(super) fn declaration(item: &Item) -> Option<(&Ident, &Visibility)> {
    Some(match item {
        Item::Const(it) => (&it.ident, &it.vis),
        Item::Enum(it) => (&it.ident, &it.vis),
        Item::Fn(it) => (&it.sig.ident, &it.vis),
        Item::Static(it) => (&it.ident, &it.vis),
        Item::Struct(it) => (&it.ident, &it.vis),
        Item::Trait(it) => (&it.ident, &it.vis),
        Item::TraitAlias(it) => (&it.ident, &it.vis),
        Item::Type(it) => (&it.ident, &it.vis),
        Item::Union(it) => (&it.ident, &it.vis),
        _ => return None,
    })
}

fn is_cfg_test(attribute: &Attribute) -> bool {
    attribute.path().is_ident("cfg") && attribute.parse_args::<Ident>().is_ok_and(|it| it == "test")
}

fn may_set_path(attribute: &Attribute) -> bool {
    let is_named = |name| attribute.path().get_ident().is_some_and(|it| syntax::name(it) == name);
    let inner = attribute.meta.require_list().map(|it| syntax::list(it.tokens.clone())).unwrap_or_default();
    let mut applied = inner.split(|it| syntax::is_punct(it, ',')).flat_map(syntax::attributes);
    is_named("path")
        || (is_named("cfg_attr")
            && applied.any(|it| it.first().is_some_and(|it| syntax::is_word(it, "path"))))
}
