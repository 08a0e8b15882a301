//! Decision diagrams in a store that never frees a node.
//!
//! An `oxidd` manager starts two threads and reserves a gigabyte of address space, which is more than the whole
//! analysis of most coroutines costs. This store starts empty and runs on the caller's thread. It serves until it is
//! full; only then is there garbage to collect, and [`super::collected`] takes over.

use std::cell::RefCell;
use std::ops::Not;

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use smallvec::SmallVec;

use super::{Allowance, Fuel, Result, Sets, Stop};

/// The least and the greatest number of entries in the operation cache, which grows with the nodes.
const CACHE: (usize, usize) = (1 << 6, 1 << 18);

/// The index of a node, above a bit that complements it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Edge(u32);

const TRUE: Edge = Edge(0);
const FALSE: Edge = Edge(1);

impl Not for Edge {
    type Output = Self;

    fn not(self) -> Self {
        Self(self.0 ^ 1)
    }
}

/// `then` is never complemented, so that each function has one diagram.
#[derive(Clone, Copy, PartialEq)]
struct Node {
    variable: u32,
    then: Edge,
    otherwise: Edge,
}

impl Node {
    fn hash(self) -> u64 {
        hash([Edge(self.variable), self.then, self.otherwise])
    }
}

fn hash(words: [Edge; 3]) -> u64 {
    let mix = |hash: u64, word: Edge| (hash ^ u64::from(word.0)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let hash = words.into_iter().fold(0, mix);
    hash ^ hash >> 32
}

struct Store {
    /// The terminal is first, and sorts below every variable.
    nodes: Vec<Node>,
    capacity: usize,
    unique: HashTable<u32>,
    /// Direct-mapped. An empty entry says that the intersection of full sets is full.
    cache: Vec<([Edge; 3], Edge)>,
    fuel: Fuel,
}

impl Store {
    fn node(&self, edge: Edge) -> Node {
        self.nodes[edge.0 as usize >> 1]
    }

    /// What `edge` is if `variable`, which is not below its root, is true and if it is false.
    fn cofactors(&self, edge: Edge, variable: u32) -> [Edge; 2] {
        let node = self.node(edge);
        let children = [node.then, node.otherwise].map(|child| Edge(child.0 ^ edge.0 & 1));
        if node.variable == variable { children } else { [edge; 2] }
    }

    /// `variable` is above both children.
    fn make(&mut self, variable: u32, then: Edge, otherwise: Edge) -> Result<Edge> {
        if then == otherwise {
            return Ok(then);
        }
        let complement = then.0 & 1;
        let node =
            Node { variable, then: Edge(then.0 ^ complement), otherwise: Edge(otherwise.0 ^ complement) };
        let Self { nodes, unique, cache, .. } = self;
        let at = |&index: &u32| nodes[index as usize];
        let index = match unique.entry(node.hash(), |index| at(index) == node, |index| at(index).hash()) {
            Entry::Occupied(entry) => *entry.get(),
            Entry::Vacant(_) if nodes.len() > self.capacity => return Err(Stop::Full),
            Entry::Vacant(entry) => {
                nodes.push(node);
                if nodes.len() > cache.len() && cache.len() < CACHE.1 {
                    *cache = vec![Default::default(); 4 * cache.len()];
                }
                *entry.insert(nodes.len() as u32 - 1).get()
            }
        };
        Ok(Edge(index << 1 | complement))
    }

    fn or(&mut self, a: Edge, b: Edge) -> Result<Edge> {
        self.and_exists(!a, !b, TRUE).map(Edge::not)
    }

    /// The relational product. `cube` is the conjunction of the variables to project out. It recurses once for each
    /// variable, and there are at most [`crate::flow::VARIABLES`] live at once.
    fn and_exists(&mut self, a: Edge, b: Edge, mut cube: Edge) -> Result<Edge> {
        let (a, b) = if a == b { (TRUE, b) } else { (a.min(b), a.max(b)) };
        if a == FALSE || a == !b {
            return Ok(FALSE);
        }
        let top = self.node(a).variable.min(self.node(b).variable);
        while b != TRUE && self.node(cube).variable < top {
            cube = self.node(cube).then;
        }
        if a == TRUE && (b == TRUE || cube == TRUE) {
            return Ok(b);
        }
        let (key, hash) = ([a, b, cube], hash([a, b, cube]) as usize);
        let (known, result) = self.cache[hash & (self.cache.len() - 1)];
        if known == key {
            return Ok(result);
        }
        self.fuel.spend(1)?;
        let ([a_then, a_otherwise], [b_then, b_otherwise]) = (self.cofactors(a, top), self.cofactors(b, top));
        let then = self.and_exists(a_then, b_then, cube)?;
        let projected = self.node(cube).variable == top;
        let result = if projected && then == TRUE {
            TRUE
        } else {
            let otherwise = self.and_exists(a_otherwise, b_otherwise, cube)?;
            if projected { self.or(then, otherwise)? } else { self.make(top, then, otherwise)? }
        };
        let slot = hash & (self.cache.len() - 1);
        self.cache[slot] = (key, result);
        Ok(result)
    }
}

pub(super) struct AppendOnly(RefCell<Store>);

impl AppendOnly {
    pub(super) fn new(allowance: Allowance) -> Self {
        Self(RefCell::new(Store {
            nodes: vec![Node { variable: u32::MAX, then: TRUE, otherwise: TRUE }],
            capacity: allowance.nodes,
            unique: HashTable::new(),
            cache: vec![Default::default(); CACHE.0],
            fuel: Fuel(allowance.steps.into()),
        }))
    }
}

impl Sets for AppendOnly {
    type Set = Edge;
    type Vars = Edge;

    fn constant(&self, full: bool) -> Edge {
        if full { TRUE } else { FALSE }
    }

    fn is_empty(&self, set: &Edge) -> bool {
        *set == FALSE
    }

    fn choose(&self, variable: u32, &then: &Edge, &otherwise: &Edge) -> Result<Edge> {
        let store = &mut *self.0.borrow_mut();
        if variable < store.node(then).variable.min(store.node(otherwise).variable) {
            return store.make(variable, then, otherwise);
        }
        let literal = store.make(variable, TRUE, FALSE)?;
        let then = store.and_exists(literal, then, TRUE)?;
        let otherwise = store.and_exists(!literal, otherwise, TRUE)?;
        store.or(then, otherwise)
    }

    fn given(&self, &set: &Edge, variable: u32, value: bool) -> Result<Edge> {
        let store = &mut *self.0.borrow_mut();
        let literal = store.make(variable, TRUE, FALSE)?;
        store.and_exists(set, if value { literal } else { !literal }, literal)
    }

    fn and(&self, a: &Edge, b: &Edge) -> Result<Edge> {
        self.and_exists(a, b, &TRUE)
    }

    fn or(&self, a: &Edge, b: &Edge) -> Result<Edge> {
        self.0.borrow_mut().or(*a, *b)
    }

    fn vars(&self, variables: impl Iterator<Item = u32>) -> Result<Edge> {
        let mut variables: SmallVec<[u32; 8]> = variables.collect();
        variables.sort_unstable();
        variables.iter().rev().try_fold(TRUE, |cube, &variable| self.choose(variable, &cube, &FALSE))
    }

    fn and_exists(&self, a: &Edge, b: &Edge, vars: &Edge) -> Result<Edge> {
        self.0.borrow_mut().and_exists(*a, *b, *vars)
    }

    fn spend(&self, steps: usize) -> Result<()> {
        self.0.borrow().fuel.spend(steps)
    }
}
