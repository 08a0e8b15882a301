//! What a replay found, as JSON or for a reader.

use std::fmt;
use std::time::Duration;

use coro_analysis::Certificate;
use coro_analysis::Transition;
use serde::{Serialize, Serializer};
use sha2::{Digest, Sha256};
use x64_decode_check::Checked;
use x64_template_proof::{Totals, Verdict};
use xir_core::Module;

use crate::Continuations;
use crate::cli::input::Input;
use crate::dump::MOST_LISTED;

type Edge<'a> = [&'a str; 2];

/// Named figures that keep their order in JSON.
struct Table<'a, T>(Vec<(&'a str, T)>);

impl<T: Serialize> Serialize for Table<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, figure)| (name, figure)))
    }
}

/// The fields are the keys of the JSON object, which `docs/command-line.md` describes.
#[derive(Serialize)]
pub(super) struct Report<'a> {
    #[serde(flatten)]
    front: Front<'a>,
    code_bytes: usize,
    proof_root: String,
    proof: Totals,
    seconds: Table<'static, f64>,
}

impl<'a> Report<'a> {
    pub(super) fn new(
        front: Front<'a>,
        verdict: &Verdict,
        code: &Checked,
        read: Duration,
        stages: &[(&'static str, Duration)],
    ) -> Self {
        let mut times = [&[("read", read)], stages].concat();
        times.push(("total", times.iter().map(|&(_, time)| time).sum()));
        Self {
            front,
            code_bytes: code.image().bytes.len(),
            proof_root: verdict.root().to_string(),
            proof: *verdict.totals(),
            seconds: Table(times.into_iter().map(|(name, time)| (name, time.as_secs_f64())).collect()),
        }
    }
}

impl fmt::Display for Report<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.front)?;
        writeln!(f, "proof root   {}", self.proof_root)?;
        self.proof.to_string().lines().try_for_each(|line| writeln!(f, "  {line}"))?;
        writeln!(f, "code         {} bytes, decoded and checked", self.code_bytes)?;
        writeln!(f, "time")?;
        self.seconds
            .0
            .iter()
            .try_for_each(|(name, seconds)| writeln!(f, "  {name:16} {:10.3} ms", seconds * 1e3))
    }
}

/// The report as far as splitting, taken early so that those stages' results can be freed.
#[derive(Serialize)]
pub(super) struct Front<'a> {
    file: &'a str,
    sha256: String,
    entry: String,
    instructions: usize,
    #[serde(flatten)]
    pub(super) transitions: Transitions<'a>,
    frame_bytes: usize,
    frame_align: usize,
    frame_lower_bound: u64,
    arena: bool,
    split_instructions: usize,
}

impl<'a> Front<'a> {
    pub(super) fn new(
        input: &'a Input,
        instructions: usize,
        transitions: Transitions<'a>,
        front: &Continuations,
    ) -> Self {
        let interface = front.split.interface();
        Self {
            file: &input.name,
            sha256: Sha256::digest(&input.bytes).iter().map(|byte| format!("{byte:02x}")).collect(),
            entry: interface.root().into(),
            instructions,
            transitions,
            frame_bytes: interface.frame_bytes(),
            frame_align: interface.frame_align(),
            frame_lower_bound: front.layout.lower_bound().into(),
            arena: interface.has_arena(),
            split_instructions: front.split.inst_count(),
        }
    }
}

/// What the analysis found.
#[derive(Serialize)]
pub(super) struct Transitions<'a> {
    edges: Vec<Edge<'a>>,
    /// There are too many transitions, so none is listed.
    #[serde(skip)]
    pub(super) unlisted: bool,
    transfers: Vec<Edge<'a>>,
    path_insensitive_edges: Option<Vec<Edge<'a>>>,
    widened: bool,
    states: u64,
    chosen_arms: u64,
    scope_blocks: Table<'a, u64>,
    certificate: String,
}

impl<'a> Transitions<'a> {
    /// `source` names the tokens.
    pub(super) fn new(source: &'a Module, certificate: &Certificate) -> Self {
        let (census, listed) = (certificate.census(), certificate.transitions_within(MOST_LISTED));
        let transitions = listed.unwrap_or_default();
        // A walk can add nothing if every owner leads to every token already.
        let tokens = certificate.module().tokens.len();
        let walk = if transitions.len() == (tokens + 1) * tokens {
            Some(transitions.to_vec())
        } else {
            coro_analysis::path_insensitive(certificate.module(), certificate.root()).ok()
        };
        Self {
            edges: edges(source, transitions),
            unlisted: listed.is_none(),
            transfers: edges(source, transitions.iter().filter(|edge| edge.transfers)),
            path_insensitive_edges: walk.map(|walk| edges(source, &walk)),
            widened: certificate.widened(),
            states: census.states,
            chosen_arms: census.chosen_arms,
            scope_blocks: Table(
                census.scope_blocks.iter().map(|&(owner, n)| (owner.name(source), n)).collect(),
            ),
            certificate: certificate.seal().to_string(),
        }
    }

    /// One line for each scope: its blocks, where it leads, and where only a walk of the raw graph leads.
    fn write_scopes(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (certified, transfers) = (sorted(&self.edges), sorted(&self.transfers));
        let mut gained = sorted(self.path_insensitive_edges.as_deref().unwrap_or_default());
        gained.retain(|edge| certified.binary_search(edge).is_err());
        let width = self.scope_blocks.0.iter().map(|(owner, _)| owner.len()).max().unwrap_or(0).min(32);
        for &(owner, blocks) in &self.scope_blocks.0 {
            write!(f, "  {owner:width$} {blocks:6} blocks ->")?;
            for edge in leaving(&certified, owner) {
                write!(f, " {}{}", edge[1], if transfers.binary_search(edge).is_ok() { "*" } else { "" })?;
            }
            let never: Vec<_> = leaving(&gained, owner).iter().map(|edge| edge[1]).collect();
            if never.is_empty() { writeln!(f) } else { writeln!(f, "  (never {})", never.join(" ")) }?;
        }
        if transfers.is_empty() { Ok(()) } else { writeln!(f, "  * can be a transfer") }
    }
}

impl fmt::Display for Transitions<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { states, chosen_arms, certificate, .. } = self;
        let edges =
            if self.unlisted { format!("more than {MOST_LISTED}") } else { self.edges.len().to_string() };
        let raw = match &self.path_insensitive_edges {
            Some(walk) => walk.len().to_string(),
            None => format!("more than {}", coro_analysis::MOST_WALKED),
        };
        let widened = if self.widened { "widened: the budget ran out" } else { "not widened" };
        writeln!(f, "analysis     {states} states, {chosen_arms} chosen arms, {widened}")?;
        writeln!(f, "certificate  {certificate}")?;
        writeln!(f, "transitions  {edges} certified; a path-insensitive walk finds {raw}")?;
        if self.unlisted { Ok(()) } else { self.write_scopes(f) }
    }
}

impl fmt::Display for Front<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { file, sha256, entry, instructions, transitions, .. } = self;
        let Self { frame_bytes, frame_align, frame_lower_bound, split_instructions, .. } = self;
        writeln!(f, "input        {file}: {instructions} instructions, root @{entry}")?;
        write!(f, "SHA-256      {sha256}\n{transitions}")?;
        writeln!(
            f,
            "frame        {frame_bytes} bytes, aligned to {frame_align}; the lower bound is {frame_lower_bound}"
        )?;
        writeln!(f, "split        {split_instructions} instructions; its token stores equal the transitions")
    }
}

fn edges<'a, 'b>(source: &'a Module, transitions: impl IntoIterator<Item = &'b Transition>) -> Vec<Edge<'a>> {
    transitions.into_iter().map(|edge| [edge.from.name(source), &source.tokens[edge.to]]).collect()
}

fn sorted<'a>(edges: &[Edge<'a>]) -> Vec<Edge<'a>> {
    let mut edges = edges.to_vec();
    edges.sort_unstable();
    edges
}

/// Those of the `sorted` edges that start at `owner`.
fn leaving<'a, 'b>(sorted: &'b [Edge<'a>], owner: &str) -> &'b [Edge<'a>] {
    &sorted[sorted.partition_point(|edge| edge[0] < owner)..sorted.partition_point(|edge| edge[0] <= owner)]
}
