//! The verifier. It calls nothing of the producer, and believes nothing that a realization declares.
//!
//! 1. The plan, the logical plan and the allocation are verified: a [`Part`] is made of no others.
//! 2. `census` rebuilds every site and its clobbers from the plan,
//! 3. and shows that no site but a frontier clobbers a lane.
//! 4. `templates` rebuilds each transition from the allocation's steps.
//! 5. `layout` checks lengths, contiguity, the one final jump and its fixup.
//! 6. `replay` runs the declared atoms on typed tokens, and compares the outcome with the parallel copy.
//! 7. On the way it refuses lost scratch, mixed types, partial words, bad offsets and undeclared clobbers.
//! 8. Every field, down to the totals, must equal what was rebuilt, and nothing may be left over.
//!
//! The replay comes before the comparison with the templates, so it does not lean on their being right.

mod census;
mod layout;
mod replay;
mod templates;

use std::slice;

use x64_alloc::{EdgeMoves, Homes, Loc, Move};
use x64_target::{Edge, Frontier, Label, Routine};
use xir_core::entity::EntityRef;

use super::{Content, Part, Transition};
use crate::{Error, Fault, Limit, POLICY, Totals};
use census::Census;
use layout::Layout;
use replay::Machine;

type Check = Result<(), Fault>;

pub(super) fn content(content: &Content, part: &Part<'_>) -> Result<(), Error> {
    let whole = |fault| part.refuse_whole(fault);
    let mut verifier = Verifier::new(content, part).map_err(whole)?;
    part.labels().try_for_each(|label| verifier.block(label).map_err(|fault| part.refuse(label, fault)))?;
    verifier.finish(&content.totals).map_err(whole)
}

struct Verifier<'a> {
    part: &'a Part<'a>,
    census: Census<'a>,
    transitions: slice::Iter<'a, Transition>,
    layout: Layout<'a>,
    machine: Machine<'a>,
    totals: Totals,
}

impl<'a> Verifier<'a> {
    fn new(content: &'a Content, part: &'a Part<'a>) -> Result<Self, Fault> {
        Fault::Policy.unless(content.policy == POLICY)?;
        Fault::Provenance.unless(content.provenance == part.provenance)?;
        let totals = Totals {
            realizations: 1,
            sites: Limit::Sites.admit(content.sites.len())?,
            transitions: Limit::Transitions.admit(content.transitions.len())?,
            atoms: Limit::Atoms.admit(content.atoms.len())?,
            fixups: Limit::Fixups.admit(content.fixups.len())?,
            work: Limit::ReplayWork.admit(content.sites.len() + content.atoms.len())?,
            ..Totals::default()
        };
        Ok(Self {
            part,
            census: Census::new(&content.sites, part),
            transitions: content.transitions.iter(),
            layout: Layout::new(content),
            machine: Machine::new(part.routine, part.homes),
            totals,
        })
    }

    fn block(&mut self, label: Label) -> Check {
        let Part { routine, state, homes, .. } = *self.part;
        self.census.block(label)?;
        let edges = routine.blocks[label].term.edges().iter().zip(&state.frontiers[label.index()]);
        for (arm, (edge, &frontier)) in edges.enumerate() {
            let moves = homes.blocks[label].edge(arm);
            if moves.is_none() && edge.args.is_empty() {
                continue;
            }
            let arm = u8::try_from(arm).map_err(|_| Fault::Coverage)?;
            if frontier == Some(Frontier::Materialization) {
                self.census.materialized(label, arm)?;
                continue;
            }
            self.totals.work = Limit::ReplayWork.add(self.totals.work, edge.args.len())?;
            match moves {
                Some(moves) => self.edge((label, arm, frontier), edge, moves)?,
                None => {
                    Fault::Destination.unless(demanded(routine, homes, edge).all(|it| it.dst == it.src))?
                }
            }
        }
        Ok(())
    }

    /// An edge that copies: its early moves, and then its transition if it has one.
    fn edge(&mut self, place: (Label, u8, Option<Frontier>), edge: &Edge, moves: &EdgeMoves) -> Check {
        for &it in &moves.early {
            self.census.early(place.0, place.1, it)?;
            self.machine.early(it)?;
        }
        if moves.steps.is_empty() {
            return self.machine.arrive(edge).map(drop);
        }
        let declared = self.transitions.next().filter(|it| (it.block, it.arm, it.frontier) == place);
        let declared = declared.ok_or(Fault::Coverage)?;
        let atoms = self.layout.transition(declared, edge.to, &mut self.totals)?;
        atoms.iter().try_for_each(|atom| self.machine.run(atom.op))?;
        Fault::Clobber.unless(self.machine.arrive(edge)? == declared.clobbers)?;
        templates::compare(self.part.routine, &moves.steps, atoms)
    }

    fn finish(mut self, declared: &Totals) -> Check {
        self.totals.frontiers = self.census.finish()?;
        Fault::Coverage.unless(self.transitions.next().is_none())?;
        self.layout.finish()?;
        Fault::Totals.unless(self.totals == *declared)
    }
}

/// The parallel copy that `edge` asks for, read off the plan and the homes.
fn demanded<'a>(routine: &'a Routine, homes: &'a Homes, edge: &'a Edge) -> impl Iterator<Item = Move> + 'a {
    let (params, home) = (&routine.blocks[edge.to].params, |word| homes.words[word]);
    let read = (0..params.len()).filter(move |&at| home(params[at]) != Loc::Unused);
    read.map(move |at| Move {
        bank: routine.bank(edge.args[at]),
        dst: home(params[at]),
        src: home(edge.args[at]),
    })
}
