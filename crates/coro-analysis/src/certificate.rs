//! The sealed result, and its stored form.

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};
use xir_core::entity::{EntitySet, SecondaryMap};
use xir_core::{Envelope, Func, Module, Seal, Term, Token, Verified};

use crate::findings::Findings;
use crate::model::Model;
use crate::{Error, Exit, Graph, Node, Options, Owner, Target, Transition};

const STORED: Envelope = Envelope::new(*b"\x89XIRCERT", 1);

/// All that is needed to analyse again. It starts the stored form.
#[derive(Serialize, Deserialize)]
struct Header {
    source: Seal,
    root: u32,
    budget: u32,
}

/// What can run in each scope of one module and root. No run of that root does anything else.
///
/// Only [`crate::analyze`] and [`Self::verify`] make one, and it cannot be changed. It shares the module
/// that it is for.
#[derive(Clone)]
pub struct Certificate {
    module: Verified,
    budget: u32,
    findings: Findings,
    /// The root is first.
    coros: Vec<Func>,
    calls_are_static: bool,
    suspensions: EntitySet<Token>,
    /// Sorted by token, each with an owner that transfers to it.
    transfers: Vec<(Token, Owner)>,
    /// The lists that were asked for: of all transitions, and of each owner's.
    listed: OnceLock<Vec<Transition>>,
    leaving: Vec<OnceLock<Vec<Transition>>>,
    seal: OnceLock<Seal>,
}

impl Certificate {
    /// Refuses a transfer into a token whose exports the host could then ask for.
    pub(crate) fn new(
        module: &Verified,
        model: &Model,
        budget: u32,
        findings: Findings,
    ) -> Result<Self, Error> {
        let Findings { graph, starts, relation, .. } = &findings;
        let mut running = EntitySet::new();
        let segments = graph.nodes().map(|node| graph.segment(node));
        running.extend(segments.filter(|segment| !segment.stub).map(|segment| segment.func));
        let funcs = model.coros.values().map(|coro| model.segs[coro.entry].segment.func);
        let certificate = Self {
            module: module.clone(),
            budget,
            coros: funcs.filter(|&func| running.remove(func)).collect(),
            calls_are_static: model.calls_are_static,
            suspensions: relation.suspensions(),
            transfers: relation.transfers(),
            listed: OnceLock::new(),
            leaving: vec![OnceLock::new(); starts.len()],
            seal: OnceLock::new(),
            findings,
        };
        certificate.bypassed_export().map_or(Ok(certificate), Err)
    }

    fn bypassed_export(&self) -> Option<Error> {
        let (graph, mut exports) = (self.graph(), SecondaryMap::new());
        self.transfers.first()?;
        for node in graph.nodes().filter(|&node| matches!(graph.exit(node), Exit::Suspend(_))) {
            let segment = graph.segment(node);
            if let Term::Suspend(suspend) = &self.module.funcs[segment.func].blocks[segment.block].term {
                exports[suspend.token] = suspend.exports.first();
            }
        }
        self.transfers.iter().find_map(|&(to, from)| {
            let export = exports[to]?.name.clone();
            let enters = |&node: &Node| graph.arms(node).iter().any(|arm| arm.to == Target::Resume(to));
            let branch = graph.segment(self.scope(from).into_iter().find(enters)?);
            let (token, widened) = (self.module.tokens[to].clone(), self.widened());
            Some(Error::ExportBypassed { token, export, func: branch.func, block: branch.block, widened })
        })
    }

    /// The module that it is for.
    pub fn module(&self) -> &Verified {
        &self.module
    }

    /// The seal of that module.
    pub fn source(&self) -> Seal {
        self.module.seal()
    }

    /// Whether it is for `module`, or one with the same seal.
    pub fn is_for(&self, module: &Verified) -> bool {
        std::ptr::eq::<Module>(&*self.module, &**module) || self.source() == module.seal()
    }

    /// The digest of the source's seal, the root, the budget and all that was found.
    pub fn seal(&self) -> Seal {
        *self.seal.get_or_init(|| Seal::of("coro-analysis certificate 1", &(self.header(), &self.findings)))
    }

    /// The function that the host starts.
    pub fn root(&self) -> Func {
        self.coros[0]
    }

    /// The root and the `coro`s that can run, each before those that it calls, but for those on a cycle with it.
    pub fn coros(&self) -> &[Func] {
        &self.coros
    }

    /// Whether no `coro` that the root reaches is on a cycle of calls or is called through a table. Only then does an
    /// instance fit in a fixed frame, and only then does [`Self::graph`] have no stubs.
    pub fn calls_are_static(&self) -> bool {
        self.calls_are_static
    }

    /// The node budget that the analysis had.
    pub fn budget(&self) -> u32 {
        self.budget
    }

    /// Whether the budget ran out, so that a larger one might rule out more.
    pub fn widened(&self) -> bool {
        self.findings.widened
    }

    /// The code and the executable arms of all scopes.
    pub fn graph(&self) -> &Graph {
        &self.findings.graph
    }

    pub(crate) fn starts(&self) -> &[(Owner, Node)] {
        &self.findings.starts
    }

    /// Those that can be the owner: [`Owner::Entry`], then tokens in order.
    pub fn owners(&self) -> impl ExactSizeIterator<Item = Owner> {
        self.starts().iter().map(|&(owner, _)| owner)
    }

    /// The first node of `owner`'s scope, if it can be the owner.
    pub fn start(&self, owner: Owner) -> Option<Node> {
        self.position(owner).map(|at| self.starts()[at].1)
    }

    fn position(&self, owner: Owner) -> Option<usize> {
        self.starts().binary_search_by_key(&owner, |&(owner, _)| owner).ok()
    }

    /// The nodes of `owner`'s scope, its start first. Scopes overlap: to see all code, walk [`Self::graph`] once.
    pub fn scope(&self, owner: Owner) -> Vec<Node> {
        self.start(owner).map_or_else(Vec::new, |start| self.graph().reach(start))
    }

    /// The relation, sorted. Returning is not a transition.
    ///
    /// The first call lists it, and it can have owners times tokens members: see [`Self::transitions_within`].
    pub fn transitions(&self) -> &[Transition] {
        self.transitions_within(usize::MAX).unwrap_or_default()
    }

    /// [`Self::transitions`], unless there are more than `most`. Finding that out takes about `most` steps.
    pub fn transitions_within(&self, most: usize) -> Option<&[Transition]> {
        if self.listed.get().is_none() {
            let all = self.findings.relation.list(most)?;
            self.listed.get_or_init(|| all);
        }
        self.listed.get().map(Vec::as_slice).filter(|all| all.len() <= most)
    }

    /// The transitions out of `owner`. It lists those of no other.
    pub fn transitions_from(&self, owner: Owner) -> &[Transition] {
        self.position(owner)
            .map_or(&[], |at| self.leaving[at].get_or_init(|| self.findings.relation.leaving(at)))
    }

    /// Whether the call that ends `node` can reach a `suspend` or a `resume` before it returns. Its arguments may rule
    /// that out though other calls of the same `coro` do. The answer is the same for all nodes of one segment.
    ///
    /// # Panics
    /// On a node of another graph.
    pub fn can_wait(&self, node: Node) -> bool {
        self.graph().exit(node) == Exit::Call && !self.graph().nodes[node].immediate
    }

    /// Whether `suspend token` can run.
    pub fn suspends(&self, token: Token) -> bool {
        self.suspensions.contains(token)
    }

    /// Whether the root can return while `owner` is the owner.
    pub fn finishes(&self, owner: Owner) -> bool {
        self.position(owner).is_some_and(|at| self.findings.relation.finishes(at))
    }

    fn header(&self) -> Header {
        Header { source: self.source(), root: self.root().as_u32(), budget: self.budget }
    }

    /// The stored form, for [`Self::verify`].
    pub fn to_bytes(&self) -> Vec<u8> {
        let content = (self.header(), &self.findings, self.seal());
        STORED.wrap(&postcard::to_stdvec(&content).expect("plain data serializes"))
    }

    /// Accepts stored `bytes` only if analysing `module` again, with the root and budget that they record, gives
    /// exactly them. Anyone can compute a seal, so no finding is taken on trust.
    pub fn verify(module: &Verified, bytes: &[u8]) -> Result<Self, Error> {
        let (header, _) =
            postcard::take_from_bytes::<Header>(STORED.open(bytes)?.1).map_err(|_| Error::Altered)?;
        if header.source != module.seal() {
            return Err(Error::OtherModule);
        }
        let root = module.funcs.keys().nth(header.root as usize).ok_or(Error::Altered)?;
        let fresh = crate::analyze(module, root, &Options::default().with_budget(header.budget))?;
        if fresh.to_bytes() == bytes { Ok(fresh) } else { Err(Error::Altered) }
    }
}

impl std::fmt::Debug for Certificate {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut fields = f.debug_struct("Certificate");
        fields.field("root", &self.root()).field("budget", &self.budget).field("findings", &self.findings);
        fields.finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SOURCE: &str = "xir 1\ncoro @main(%c: bool) {\nstart:\nbr %c, wait, done\nwait:\nsuspend A
                          done:\nresume A\nret\n}";

    fn certify(text: &str) -> (Verified, Certificate) {
        let module = Module::parse(text).unwrap();
        let certificate = crate::analyze(&module, module.func("main").unwrap(), &Options::default()).unwrap();
        (module, certificate)
    }

    #[test]
    fn a_stored_certificate_comes_back_for_an_equal_module() {
        let ((_, certificate), (equal, _)) = (certify(SOURCE), certify(SOURCE));
        assert!(certificate.is_for(&equal));
        assert_eq!(Certificate::verify(&equal, &certificate.to_bytes()).unwrap().seal(), certificate.seal());
    }

    #[test]
    fn another_module_is_refused() {
        let ((_, certificate), (other, _)) = (certify(SOURCE), certify(&SOURCE.replace("br %c", "br true")));
        assert!(!certificate.is_for(&other));
        assert_eq!(Certificate::verify(&other, &certificate.to_bytes()).err(), Some(Error::OtherModule));
    }

    #[test]
    fn an_altered_certificate_is_refused_though_resealed() {
        let drop_an_arm: fn(&mut Findings) = |found| found.graph.nodes[found.starts[0].1].arms.end -= 1;
        let drop_an_owner: fn(&mut Findings) = |found| found.starts.truncate(1);
        for alter in [drop_an_arm, drop_an_owner, |found| found.widened = true] {
            let (module, mut certificate) = certify(SOURCE);
            let honest = certificate.clone().seal();
            alter(&mut certificate.findings);
            assert_ne!(certificate.seal(), honest);
            assert_eq!(Certificate::verify(&module, &certificate.to_bytes()).err(), Some(Error::Altered));
        }
    }

    #[test]
    fn damaged_bytes_are_refused() {
        let (module, certificate) = certify(SOURCE);
        let bytes = certificate.to_bytes();
        let payload = STORED.open(&bytes).unwrap().1;
        for at in 0..bytes.len() {
            assert!(matches!(Certificate::verify(&module, &bytes[..at]), Err(Error::Stored(_))));
        }
        for at in 0..payload.len() {
            let mut changed = payload.to_vec();
            changed[at] ^= 1;
            assert!(Certificate::verify(&module, &STORED.wrap(&changed)).is_err());
        }
    }
}
