//! Resolves paths in the proof crate's library.
//!
//! The answer is all that a path could mean: privacy and shadowing are ignored, which can only add
//! meanings. A path with no meaning here belongs to another crate.

use std::collections::{BTreeMap, BTreeSet};

use syn::Item;

use super::library::{Binding, Bound, DefId, Library, ROOT, ScopeId};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Meaning {
    Module(ScopeId),
    Def(DefId),
}

type Meanings = BTreeSet<Meaning>;

/// The names in each scope of a library, with imports followed.
pub(super) struct Names<'a> {
    pub(super) library: &'a Library,
    tables: Vec<BTreeMap<String, Meanings>>,
}

impl<'a> Names<'a> {
    /// Imports can form cycles, so the tables grow to a fixed point.
    pub(super) fn new(library: &'a Library) -> Self {
        let mut names = Self { library, tables: vec![BTreeMap::new(); library.scopes.len()] };
        let mut has_grown = true;
        while std::mem::take(&mut has_grown) {
            for (id, scope) in library.scopes.iter().enumerate() {
                for binding in &scope.bindings {
                    for (name, meanings) in names.bound_by(id, binding) {
                        let known = names.tables[id].entry(name).or_default();
                        has_grown |= !meanings.is_subset(known);
                        known.extend(meanings);
                    }
                }
            }
        }
        names
    }

    fn bound_by(&self, scope: ScopeId, binding: &Binding) -> Vec<(String, Meanings)> {
        let meanings = self.meanings(scope, binding);
        if let Some(name) = &binding.name {
            return vec![(name.clone(), meanings)];
        }
        let contents = |meaning| match meaning {
            Meaning::Module(module) => Some(self.tables[module].clone()),
            Meaning::Def(_) => None,
        };
        meanings.into_iter().filter_map(contents).flatten().collect()
    }

    /// What `binding` of `scope` can mean.
    pub(super) fn meanings(&self, scope: ScopeId, binding: &Binding) -> Meanings {
        match &binding.to {
            Bound::Module(module) => [Meaning::Module(*module)].into(),
            Bound::Def(def) => [Meaning::Def(*def)].into(),
            Bound::Import(path) => self.resolve(scope, path),
        }
    }

    /// What `path` can mean in `scope`. A path through a type, such as `Type::Item`, means that type.
    pub(super) fn resolve(&self, scope: ScopeId, path: &[String]) -> Meanings {
        // A block also sees the names around it, up to its module.
        let around =
            |&id: &ScopeId| self.library.scopes[id].parent.filter(|_| self.library.scopes[id].is_block);
        let start = std::iter::successors(Some(scope), around).map(Meaning::Module).collect();
        path.iter()
            .fold(start, |found: Meanings, name| found.iter().flat_map(|&it| self.step(it, name)).collect())
    }

    fn step(&self, from: Meaning, name: &str) -> Meanings {
        match (from, name) {
            (Meaning::Def(def), _) => self.is_type(def).then_some(from).into_iter().collect(),
            (_, "crate") => [Meaning::Module(ROOT)].into(),
            (Meaning::Module(scope), "self") => [Meaning::Module(self.module_around(scope))].into(),
            (Meaning::Module(scope), "super") => {
                let parent = self.library.scopes[self.module_around(scope)].parent;
                parent.map(|it| Meaning::Module(self.module_around(it))).into_iter().collect()
            }
            (Meaning::Module(scope), _) => self.tables[scope].get(name).cloned().unwrap_or_default(),
        }
    }

    fn module_around(&self, mut scope: ScopeId) -> ScopeId {
        while self.library.scopes[scope].is_block {
            scope = self.library.scopes[scope].parent.unwrap_or(ROOT);
        }
        scope
    }

    fn is_type(&self, def: DefId) -> bool {
        !matches!(self.library.defs[def].item, Item::Fn(_) | Item::Const(_) | Item::Static(_))
    }

    /// The library's types, aliases and traits that `path` can mean in `scope`.
    pub(super) fn types(&self, scope: ScopeId, path: &syn::Path) -> Vec<DefId> {
        let path: Vec<_> = path.segments.iter().map(|it| crate::syntax::name(&it.ident)).collect();
        let as_type = |meaning| match meaning {
            Meaning::Def(def) if self.is_type(def) => Some(def),
            _ => None,
        };
        self.resolve(scope, &path).into_iter().filter_map(as_type).collect()
    }
}
