//! The token-store check: read from the emitted code alone, each owner's token stores are exactly its certified
//! transitions.
//!
//! A suspension is a block that stores a token to the frame and returns it. The store may be missing only where
//! the frame is sure to hold that token. A transfer, or a suspension that became a jump, is a store to the
//! owner's slot. Every other store to the token's bytes must leave its bits as they are.

mod owners;
mod stores;
#[cfg(test)]
mod tests;

use coro_analysis::{Certificate, Exit, Node, Target};
use coro_prepare::Numbers;
use xir_analysis::Set;
use xir_core::FuncKind;
use xir_core::cfg::{Lists, sccs};
use xir_core::entity::{EntityRef, SecondaryMap};

use crate::Split;
use owners::{Deed, Walk};
use stores::Stored;

/// How split code differs from its certificate.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CheckError {
    /// It was made from another.
    #[error("the split module was made from another certificate")]
    OtherCertificate,
    /// The code can take a transition that is not certified.
    #[error("the split code can go from {from} to {to}, which is not certified")]
    #[non_exhaustive]
    Uncertified {
        /// The owner.
        from: String,
        /// The token, or `return`.
        to: String,
    },
    /// The code cannot take a transition that is certified.
    #[error("the split code cannot go from {from} to {to}, which is certified")]
    #[non_exhaustive]
    Missing {
        /// The owner.
        from: String,
        /// The token, or `return`.
        to: String,
    },
    /// The token in the frame may differ from the status returned.
    #[error("block {block} of @{func} does not leave the right token in the frame")]
    #[non_exhaustive]
    WrongToken {
        /// The function's name.
        func: String,
        /// The block's label.
        block: String,
    },
}

/// Transitions by number: for each target, the owners that lead to it. Target 0 is the root's return.
#[derive(Default)]
struct Relation {
    suspends: Vec<Set>,
    jumps: Vec<Set>,
}

/// Checks that the token stores of `split` are the transitions of `certificate`.
pub fn check(certificate: &Certificate, split: &Split) -> Result<(), CheckError> {
    let _span = tracing::info_span!("split_check").entered();
    if split.certificate != certificate.seal() {
        return Err(CheckError::OtherCertificate);
    }
    let numbers = Numbers::new(certificate);
    let certified = certified(certificate, &numbers, split);
    let emitted = emitted(split, &numbers, &certified)?;
    let name = |number: u32| {
        let owner = certificate.owners().find(|&owner| numbers.owner(owner) == number);
        owner.map_or("an unknown token", |owner| owner.name(certificate.module())).to_owned()
    };
    let target = |number| if number == 0 { "return".to_owned() } else { name(number) };
    for (emitted, certified) in [(&emitted.suspends, &certified.suspends), (&emitted.jumps, &certified.jumps)]
    {
        for ((emitted, certified), to) in emitted.iter().zip(certified).zip(0..).filter(|((a, b), _)| a != b)
        {
            if let Some(from) = emitted.iter().find(|&from| !certified.contains(from)) {
                return Err(CheckError::Uncertified { from: name(from), to: target(to) });
            }
            if let Some(from) = certified.iter().find(|&from| !emitted.contains(from)) {
                return Err(CheckError::Missing { from: name(from), to: target(to) });
            }
        }
    }
    Ok(())
}

impl Relation {
    /// One more target stands for every number that is no owner's.
    fn new(owners: usize) -> Self {
        Self { suspends: vec![Set::default(); owners + 1], jumps: vec![Set::default(); owners + 1] }
    }
}

fn certified(certificate: &Certificate, numbers: &Numbers, split: &Split) -> Relation {
    let mut relation = Relation::new(certificate.owners().len());
    let graph = certificate.graph();
    let mut owners = vec![Set::default(); graph.nodes().len()];
    for (owner, start) in certificate.owners().filter_map(|owner| Some((owner, certificate.start(owner)?))) {
        owners[start.index()].insert(numbers.owner(owner));
    }
    // The sets share their parts, so this costs far less than a list of the transitions.
    let succs: Lists<Node> = graph.nodes().map(|node| graph.successors(node)).collect();
    for members in sccs(&succs).iter().rev() {
        let mut from = Set::default();
        for node in members {
            from.unite(&std::mem::take(&mut owners[node.index()]));
        }
        let mut jump = |to: u32| {
            let mut others = from.clone();
            others.remove(to);
            relation.jumps[to as usize].unite(&others);
        };
        for &node in members {
            for arm in graph.arms(node) {
                match arm.to {
                    Target::Resume(token) => jump(numbers.token(token)),
                    Target::Node(to) => {
                        owners[to.index()].unite(&from);
                    }
                }
            }
            match graph.exit(node) {
                Exit::Suspend(token) if split.hidden[token] => jump(numbers.token(token)),
                Exit::Suspend(token) => {
                    relation.suspends[numbers.token(token) as usize].unite(&from);
                }
                _ => {}
            }
        }
    }
    // A plain root is called as it is, so the code cannot show that it never returns.
    let is_plain = certificate.module().funcs[certificate.root()].kind != FuncKind::Coro;
    let finishers = certificate.owners().filter(|&owner| is_plain || certificate.finishes(owner));
    relation.suspends[0].extend(finishers.map(|owner| numbers.owner(owner)));
    relation
}

fn emitted(split: &Split, numbers: &Numbers, certified: &Relation) -> Result<Relation, CheckError> {
    let (module, interface) = (&split.module, &split.interface);
    let entries =
        [interface.start(), interface.step()].map(|name| module.func(name).expect("it has its entries"));
    let waiting = numbers.suspending.iter().filter(|&&token| !split.hidden[token]);
    let mut walk = Walk::new(split, entries, waiting.map(|&token| numbers.token(token)).collect());
    let mut stores = SecondaryMap::new();
    for blocks in walk.blocks.chunk_by(|a, b| a.0 == b.0) {
        let (id, blocks) = (blocks[0].0, blocks.iter().map(|it| it.1));
        let roles = split.roles[id].unwrap_or_default();
        stores[id] = stores::find(&module.funcs[id], blocks, roles, &module.shapes, interface.token_field());
    }

    let unknown = certified.jumps.len() - 1;
    let mut relation = Relation::new(unknown);
    for number in 0..walk.blocks.len() {
        let (id, block) = walk.blocks[number];
        let (func, roles) = (&module.funcs[id], split.roles[id].unwrap_or_default());
        let status = owners::status(func, roles, block).filter(|&status| status != 0 || roles.root);
        let mut right = stores[id][block] == status.map_or(Stored::Nothing, Stored::Number);
        walk.visit(number, |owners, deed| match (deed, status) {
            (Deed::Transfer(to), _) => {
                let mut from = owners.running();
                from.remove(to);
                relation.jumps[unknown.min(to as usize)].unite(&from);
            }
            (Deed::End, Some(to)) => {
                let (from, target) = (owners.running(), unknown.min(to as usize));
                let is_held =
                    to != 0 && from.iter().all(|from| from == to) && certified.jumps[target].is_empty();
                right |= is_held && stores[id][block] == Stored::Nothing;
                relation.suspends[target].unite(&from);
            }
            (Deed::End, None) => {}
        });
        if !right {
            return Err(CheckError::WrongToken {
                func: func.name.clone(),
                block: func.show_block(block).to_string(),
            });
        }
    }
    Ok(relation)
}
