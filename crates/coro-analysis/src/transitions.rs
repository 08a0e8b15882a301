//! The transitions of each owner, read off the graph.
//!
//! Walking every scope would cost owners times tail. So the graph is first boiled down, bottom-up, to
//! *digests*: code that ends the step in few ways has one digest, however long it is.

use serde::Serialize;
use xir_core::cfg::Lists;
use xir_core::entity::EntityRef;
use xir_core::{Module, Token};

use crate::{Exit, Graph, Node, Target};

/// A digest of at most so many entries is copied into those that would refer to it.
const SMALL: usize = 16;

/// Whose step it is: the token of the `resume` entered last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub enum Owner {
    /// No `resume` has been entered yet.
    Entry,
    /// This token's has.
    Token(Token),
}

impl Owner {
    /// `entry`, or the token's name.
    ///
    /// # Panics
    /// If `module` does not have the token.
    pub fn name(self, module: &Module) -> &str {
        if let Self::Token(token) = self { &module.tokens[token] } else { "entry" }
    }
}

/// A change of owner that can happen, by a suspension, a transfer or both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[non_exhaustive]
pub struct Transition {
    /// The owner before.
    pub from: Owner,
    /// The owner after.
    pub to: Token,
    /// `suspend to` can run.
    pub suspends: bool,
    /// An ordinary branch can enter `resume to`. Never set if `to` is the owner already.
    pub transfers: bool,
}

/// A way to end a step, or all those of another digest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Entry {
    Token { token: Token, suspends: bool },
    Finish,
    Digest(u32),
}

/// The sorted transitions, and the owners in whose scope the root can return. It stops at the first owner
/// that brings them to more than `most`.
pub(crate) fn transitions(
    graph: &Graph,
    starts: &[(Owner, Node)],
    most: usize,
) -> (Vec<Transition>, Vec<Owner>) {
    let (digests, digest_of) = digests(graph);
    let (mut transitions, mut finishers) = (Vec::<Transition>::new(), Vec::new());
    let (mut seen, mut stack, mut ends) = (vec![None; digests.len()], Vec::new(), Vec::new());
    for &(from, start) in starts {
        stack.push(Entry::Digest(digest_of[start.index()]));
        while let Some(entry) = stack.pop() {
            match entry {
                Entry::Digest(digest) if seen[digest as usize].replace(from) == Some(from) => {}
                Entry::Digest(digest) => stack.extend(&digests[digest as usize]),
                Entry::Token { token, suspends: false } if from == Owner::Token(token) => {}
                Entry::Token { token, suspends } => ends.push((token, suspends)),
                Entry::Finish => finishers.push(from),
            }
        }
        ends.sort_unstable();
        transitions.extend(ends.chunk_by(|a, b| a.0 == b.0).map(|ways| Transition {
            from,
            to: ways[0].0,
            suspends: ways[ways.len() - 1].1,
            transfers: !ways[0].1,
        }));
        ends.clear();
        if transitions.len() > most {
            break;
        }
    }
    finishers.dedup();
    (transitions, finishers)
}

/// The digests, and that of each node.
fn digests(graph: &Graph) -> (Lists<Entry>, Vec<u32>) {
    let (mut digests, mut digest_of) = (Lists::<Entry>::default(), Vec::<u32>::new());
    let (mut entries, mut below) = (Vec::new(), Vec::new());
    for members in graph.components() {
        for node in members.clone() {
            match graph.exit(node) {
                Exit::Suspend(token) => entries.push(Entry::Token { token, suspends: true }),
                Exit::Finish => entries.push(Entry::Finish),
                _ => {}
            }
            for arm in graph.arms(node) {
                match arm.to {
                    Target::Resume(token) => entries.push(Entry::Token { token, suspends: false }),
                    Target::Node(to) => below.extend(digest_of.get(to.index())),
                }
            }
        }
        below.sort_unstable();
        below.dedup();
        let digest = if let (&[only], []) = (&below[..], &entries[..]) {
            only
        } else {
            for &digest in &below {
                let part: &[Entry] = &digests[digest as usize];
                if part.len() <= SMALL { entries.extend(part) } else { entries.push(Entry::Digest(digest)) }
            }
            entries.sort_unstable();
            entries.dedup();
            below.iter().copied().find(|&digest| digests[digest as usize] == entries).unwrap_or_else(|| {
                digests.push(entries.iter().copied());
                digests.len() as u32 - 1
            })
        };
        digest_of.extend(members.map(|_| digest));
        entries.clear();
        below.clear();
    }
    (digests, digest_of)
}
