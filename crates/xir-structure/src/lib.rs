//! Any control flow, irreducible too, as nested loops and masked blocks. No block is copied.
//!
//! A [`Nest`] runs a graph for a set of *lanes* at once. Each block has a *mask*: the lanes that wait to run it.
//! At first all lanes wait for the entry. With one lane, as in a shader, a mask is a Boolean.
//!
//! | [`Step`] | Meaning |
//! |---|---|
//! | `Block(b)` | The lanes of the innermost scope, which are exactly those that wait for `b`, run it. Each leaves the mask of `b` and joins that of the successor it takes, if any. |
//! | `If(guard)` … `EndIf` | A scope for the lanes that wait for a block of the guard. It is skipped if there are none. |
//! | `Loop(guard)` … `EndLoop(guard)` | The same, but it runs again while there are such lanes. All lanes of the scope around it take the first turn, so it is a do-while loop. |
//!
//! Only the blocks of some guard need a mask in the generated code: see [`Nest::is_tested`].
//!
//! In SPIR-V, an `If` is a selection whose merge block is its `EndIf`, and a `Loop` is a loop whose continue block
//! is its `EndLoop`. Nothing breaks out of either.
//!
//! This crate knows graphs only: no instruction, no coroutine and no target.
//!
//! ```
//! use xir_core::{Module, cfg::Cfg};
//!
//! let module = Module::parse(
//!     "xir 1
//!      fn @main(%c: bool) {
//!      start:
//!        br %c, left, right
//!      left:
//!        br %c, right, done
//!      right:
//!        br %c, left, done
//!      done:
//!        ret
//!      }",
//! )?;
//! let cfg = Cfg::of(module.funcs.values().next().unwrap());
//! let nest = xir_structure::Nest::new(&cfg);
//! xir_structure::check(&cfg, nest.steps(), nest.guards())?;
//! assert_eq!(nest.to_string(), "b0 loop b2|b1 { if b2 { b2 } if b1 { b1 } } b3");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod build;
mod check;
mod level;

use std::fmt;
use std::ops::Range;

use xir_core::Block;
use xir_core::cfg::{Cfg, Lists};
use xir_core::entity::{EntityRef, entity_impl};

pub use check::{Error, check};

/// The most scopes around any block. Deeper control flow is flattened, which costs only more tests of masks.
pub const MAX_DEPTH: usize = 64;

/// The blocks whose masks a scope tests. Its index is that of its list in [`Nest::guards`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Guard(u32);
entity_impl!(Guard, "guard");

/// One item of a [`Nest`], whose meaning is in [the crate's table](crate).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step<N = Block> {
    /// Runs a block.
    Block(N),
    /// Opens a scope that runs at most once.
    If(Guard),
    /// Closes the innermost scope, which is an `If`.
    EndIf,
    /// Opens a scope that runs at least once. The guard lists the loop's headers.
    Loop(Guard),
    /// Closes the innermost scope, which is the `Loop` of this guard.
    EndLoop(Guard),
}

/// The reachable blocks of a graph, each once, in nested scopes. The accessors panic on a block of another graph.
#[derive(Clone, Debug)]
pub struct Nest<N = Block> {
    steps: Vec<Step<N>>,
    guards: Lists<N>,
    tested: Vec<bool>,
    /// For each block, the steps from its own to the end of its innermost scope.
    reach: Vec<Range<u32>>,
}

impl<N: EntityRef> Nest<N> {
    /// Structures `cfg`, in near-linear time.
    pub fn new(cfg: &Cfg<N>) -> Self {
        Self::with_depth(cfg, MAX_DEPTH)
    }

    /// The same, but below `depth` scopes only loops nest, so that a target can bound the depth along a chain of calls.
    pub fn with_depth(cfg: &Cfg<N>, depth: usize) -> Self {
        let (steps, guards) = build::structure(cfg, depth);
        let mut tested = vec![false; cfg.node_count()];
        guards.items().iter().for_each(|block| tested[block.index()] = true);

        let mut reach = vec![0..0; cfg.node_count()];
        let mut ends = vec![steps.len() as u32];
        for (at, step) in steps.iter().enumerate().rev() {
            match step {
                Step::Block(block) => reach[block.index()] = at as u32..ends[ends.len() - 1],
                Step::EndIf | Step::EndLoop(_) => ends.push(at as u32),
                Step::If(_) | Step::Loop(_) => drop(ends.pop()),
            }
        }
        Self { steps, guards, tested, reach }
    }

    /// The steps, in order.
    pub fn steps(&self) -> &[Step<N>] {
        &self.steps
    }

    /// The blocks of `guard`. There are several only at a loop with several headers.
    pub fn guard(&self, guard: Guard) -> &[N] {
        &self.guards[guard.index()]
    }

    /// The blocks of every guard.
    pub fn guards(&self) -> &Lists<N> {
        &self.guards
    }

    /// Whether a guard names `block`. If none does, nothing reads its mask, and an edge to it need not set one.
    pub fn is_tested(&self, block: N) -> bool {
        self.tested[block.index()]
    }

    /// The index of the step that runs `block`, if it is reachable.
    pub fn position(&self, block: N) -> Option<usize> {
        let reach = &self.reach[block.index()];
        (!reach.is_empty()).then_some(reach.start as usize)
    }

    /// Whether `b` is `a`, or comes after it within the innermost scope of `a`. Then `a` dominates `b` in the
    /// structured code too, so `b` can use the values of `a` as they are. Any other use must go through a variable.
    pub fn dominates(&self, a: N, b: N) -> bool {
        self.position(b).is_some_and(|at| self.reach[a.index()].contains(&(at as u32)))
    }
}

/// On one line, as in `b0 loop b1 { b1 if b2 { b2 } } b3`.
impl<N: EntityRef + fmt::Display> fmt::Display for Nest<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let open = |word, guard| {
            let blocks: Vec<_> = self.guard(guard).iter().map(N::to_string).collect();
            format!("{word} {} {{", blocks.join("|"))
        };
        let show = |step: &Step<N>| match *step {
            Step::Block(block) => block.to_string(),
            Step::If(guard) => open("if", guard),
            Step::Loop(guard) => open("loop", guard),
            Step::EndIf | Step::EndLoop(_) => "}".into(),
        };
        f.write_str(&self.steps.iter().map(show).collect::<Vec<_>>().join(" "))
    }
}
