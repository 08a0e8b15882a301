//! Links the split modules of several roots into one, so that the back end compiles what they share once.
//!
//! This is identical code folding among functions of one name. The call graph is taken callees first, a strongly
//! connected component at a time. A component is shared if an earlier root brought one with the same names whose
//! bodies are equal, given that its members stand for each other. Otherwise it is copied, under new names if need be.
//!
//! This crate sees only split modules and their interfaces. It knows no analysis, layout or target.

mod ids;

use coro_abi::Interface;
use hashbrown::{HashMap, HashSet};
use xir_core::cfg::CallGraph;
use xir_core::entity::EntityRef;
use xir_core::{
    Callee, Func, FuncKind, FuncTable, FuncTableData, Module, Table, TableData, Verified, VerifyErrors,
};

use ids::Ids;

/// Why split modules cannot be linked.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The module is not the split module of its interface, or comes from another source.
    #[error("the module of `@{0}` was not split from this source")]
    Foreign(String),
    /// The verifier refused the result, which is a fault of this crate.
    #[error("internal error in linking: {0}")]
    Invalid(#[from] VerifyErrors),
}

/// The roots so far, in one module.
#[derive(Debug)]
pub struct Linker {
    module: Module,
    interfaces: Vec<Interface>,
    /// The names in the source, which no renamed item may take.
    reserved: HashSet<String>,
    /// The names in `module`, each with the last suffix that was tried on it.
    taken: HashMap<String, u32>,
    /// The components of `module`, by the least name that their members came with.
    components: HashMap<String, Vec<Vec<Callee>>>,
    /// The constant tables of `module`, by the name that they came with.
    tables: HashMap<String, Vec<Table>>,
}

impl Linker {
    /// A linker for the roots of `source`.
    pub fn new(source: &Module) -> Self {
        let mut module = Module::default();
        module.sources.clone_from(&source.sources);
        let reserved = source.funcs.values().map(|func| func.name.clone()).collect();
        let (interfaces, taken, components, tables) = Default::default();
        Self { module, interfaces, reserved, taken, components, tables }
    }

    /// Adds what the entries of one root's `split` module reach.
    pub fn add(mut self, split: &Verified, interface: Interface) -> Result<Self, Error> {
        let _span = tracing::info_span!("link").entered();
        let foreign = || Error::Foreign(interface.root().into());
        let entries = [interface.start(), interface.step()].map(|name| split.func(name));
        let ([Some(start), Some(step)], true) = (entries, split.sources == self.module.sources) else {
            return Err(foreign());
        };
        // The interface names these, so they are the root's alone.
        let boundaries = interface.boundaries().iter().map(|boundary| boundary.symbol());
        let mut own: HashMap<_, _> = boundaries
            .chain([interface.start(), interface.step()])
            .map(|name| (name.to_owned(), None))
            .collect();

        let graph = CallGraph::of(split);
        let reached = graph.reached_from([start, step]);
        let mut ids = Ids::new(split);
        for members in graph.components().iter().filter(|members| reached.contains(members[0])) {
            let mut members = members.to_vec();
            members.sort_unstable_by_key(|&member| split.name_of(member));
            for &member in &members {
                let Callee::Func(func) = member else { continue };
                ids.import(func, &mut self).ok_or_else(foreign)?;
            }
            let is_own = members.iter().any(|&member| own.contains_key(split.name_of(member)));
            if !is_own && self.share(&members, &mut ids) {
                continue;
            }
            for (&member, new) in
                members.iter().zip(self.copy(&members, &mut ids, is_own.then_some(&interface)))
            {
                let (old, new) = (split.name_of(member), self.module.name_of(new));
                let is_extern =
                    matches!(member, Callee::Func(func) if split.funcs[func].kind == FuncKind::Extern);
                match own.get_mut(old) {
                    Some(name) => *name = Some(new.to_owned()),
                    // The host knows an extern by its name, which another signature has taken.
                    None if is_extern && old != new => return Err(foreign()),
                    None => {}
                }
            }
        }
        // A boundary that nothing reaches still needs a name that no other root's has.
        let mut rename = |old: &str| {
            own.get_mut(old).and_then(Option::take).unwrap_or_else(|| self.own_name(&interface, old))
        };
        let renamed = interface.clone().with_symbols(&mut rename);
        self.interfaces.push(renamed);
        Ok(self)
    }

    /// The module, and the interface of each root in the order that they were added.
    pub fn finish(self) -> Result<(Verified, Vec<Interface>), Error> {
        Ok((self.module.verify()?, self.interfaces))
    }

    /// Maps `members` to an equal component of the module, if there is one.
    fn share(&self, members: &[Callee], ids: &mut Ids<'_>) -> bool {
        let known = self.components.get(ids.from.name_of(members[0])).into_iter().flatten();
        known.filter(|known| known.len() == members.len()).any(|known| {
            let pairs = || members.iter().copied().zip(known.iter().copied());
            pairs().all(|(member, other)| ids.assume(member, other))
                && pairs().all(|(member, other)| ids.equal(member, other, &self.module))
        })
    }

    /// Adds copies of `members`, which are named after `root` if they are its own.
    fn copy(&mut self, members: &[Callee], ids: &mut Ids<'_>, root: Option<&Interface>) -> Vec<Callee> {
        let (mut funcs, mut tables) = (self.module.funcs.len().., self.module.func_tables.len()..);
        let mut next = |member: Callee| match member {
            Callee::Func(_) => funcs.next().map(|id| Callee::Func(Func::new(id))),
            Callee::Table(_) => tables.next().map(|id| Callee::Table(FuncTable::new(id))),
        };
        let copies: Vec<Callee> = members.iter().filter_map(|&member| next(member)).collect();
        for (&member, &copy) in members.iter().zip(&copies) {
            ids.assume(member, copy);
        }
        for &member in members {
            let old = ids.from.name_of(member);
            let name = match root {
                Some(root) => self.own_name(root, old),
                None => self.fresh_name(old),
            };
            match member {
                Callee::Func(func) => {
                    self.module.funcs.push(ids.function(func, name));
                }
                Callee::Table(table) => {
                    self.module.func_tables.push(FuncTableData::new(name, ids.entries(table).collect()));
                }
            }
        }
        if root.is_none() {
            self.components.entry_ref(ids.from.name_of(members[0])).or_default().push(copies.clone());
        }
        copies
    }

    /// The table of the module that equals `table`.
    fn table(&mut self, table: &TableData) -> Table {
        let equal = |&known: &Table| {
            let known = &self.module.tables[known];
            known.element == table.element && known.bytes == table.bytes
        };
        self.tables.get(&table.name).into_iter().flatten().copied().find(equal).unwrap_or_else(|| {
            let copy = TableData::new(self.fresh_name(&table.name), table.element, table.bytes.clone());
            let id = self.module.tables.push(copy);
            self.tables.entry_ref(&table.name).or_default().push(id);
            id
        })
    }

    fn own_name(&mut self, root: &Interface, name: &str) -> String {
        let mut wish = format!("{}.{name}", root.root());
        while self.reserved.contains(&wish) {
            wish.push('.');
        }
        self.fresh_name(&wish)
    }

    /// `wish`, or that with a number if it is taken.
    fn fresh_name(&mut self, wish: &str) -> String {
        let mut name = wish.to_owned();
        while self.taken.contains_key(&name) || name != wish && self.reserved.contains(&name) {
            let suffix = self.taken.entry_ref(wish).or_insert(1);
            *suffix += 1;
            name = format!("{wish}.{suffix}");
        }
        self.taken.insert(name.clone(), 1);
        name
    }
}
