//! Holds the analysis to the `edges`, `has-edges`, `no-edges` and `widened` directives of every fixture.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use coro_analysis::{Certificate, Error, Options, Transition, analyze, path_insensitive};
use xir_core::{Module, Place, Verified};

struct Case {
    path: PathBuf,
    text: String,
    module: Verified,
}

impl Case {
    fn read(path: PathBuf) -> Self {
        let text = fs::read_to_string(&path).unwrap();
        let module = Module::parse(&text).unwrap_or_else(|error| panic!("{path:?}: {error}"));
        Self { path, text, module }
    }

    fn words(&self, directive: &str) -> BTreeSet<String> {
        let lines = self.text.lines().filter_map(|line| line.strip_prefix(&format!(";; {directive}:")));
        lines.flat_map(str::split_whitespace).map(String::from).collect()
    }

    fn analyze(&self, options: &Options) -> Result<Certificate, Error> {
        analyze(&self.module, self.module.func("main").unwrap(), options)
    }

    fn names(&self, relation: &[Transition]) -> BTreeSet<String> {
        relation
            .iter()
            .map(|way| format!("{}->{}", way.from.name(&self.module), self.module.tokens[way.to]))
            .collect()
    }
}

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures")
}

/// The fixtures that say something of their transitions, and need no lowering.
fn cases() -> Vec<Case> {
    let entries = |dir: PathBuf| fs::read_dir(dir).into_iter().flatten().map(|entry| entry.unwrap().path());
    let speaks = |path: &PathBuf| {
        fs::read_to_string(path).is_ok_and(|text| text.contains("edges:") && text.contains("\nxir 1"))
    };
    let cases: Vec<_> = entries(fixtures()).flat_map(entries).filter(speaks).map(Case::read).collect();
    assert!(cases.len() > 60);
    cases
}

#[test]
fn the_relation_is_as_each_fixture_says() {
    for case in cases() {
        let (path, certificate) = (&case.path, case.analyze(&Options::default()).unwrap());
        let found = case.names(certificate.transitions());
        if case.text.contains(";; edges:") {
            assert_eq!(found, case.words("edges"), "{path:?}");
        }
        assert!(found.is_superset(&case.words("has-edges")), "{path:?}: {found:?}");
        assert!(found.is_disjoint(&case.words("no-edges")), "{path:?}: {found:?}");
        assert!(
            case.words("widened").iter().all(|word| *word == certificate.widened().to_string()),
            "{path:?}"
        );
    }
}

#[test]
fn a_tiny_budget_only_adds_transitions_and_says_so() {
    let mut widened = 0;
    for case in cases() {
        let exact = case.names(case.analyze(&Options::default()).unwrap().transitions());
        for budget in [0, 3, 12, 100] {
            let options = Options::default().with_budget(budget);
            let certificate = case.analyze(&options).unwrap();
            let found = case.names(certificate.transitions());
            assert!(found == exact || certificate.widened() && found.is_superset(&exact), "{:?}", case.path);
            assert_eq!(case.analyze(&options).unwrap().seal(), certificate.seal(), "{:?}", case.path);
            widened += usize::from(found != exact);
        }
    }
    assert!(widened > 20);
}

#[test]
fn running_out_of_nodes_is_repeatable() {
    let case = Case::read(fixtures().join("transitions/beyond-the-budget.xir"));
    let certify = || case.analyze(&Options::default().with_budget(5000)).unwrap();
    assert!(certify().widened());
    assert_eq!((0..12).map(|_| certify().to_bytes()).collect::<BTreeSet<_>>().len(), 1);
}

#[test]
fn the_census_counts_what_the_scopes_hold_and_the_module_is_untouched() {
    for case in cases() {
        let before = case.module.capture();
        let certificate = case.analyze(&Options::default()).unwrap();
        let (census, graph) = (certificate.census(), certificate.graph());
        let blocks =
            |owner| certificate.scope(owner).iter().filter(|&&node| graph.segment(node).start == 0).count();
        let expected: Vec<_> = certificate.owners().map(|owner| (owner, blocks(owner) as u64)).collect();
        assert_eq!(census.scope_blocks, expected, "{:?}", case.path);
        assert_eq!(
            census.states,
            certificate.owners().map(|owner| certificate.scope(owner).len() as u64).sum::<u64>()
        );
        assert_eq!(case.module.capture(), before);
    }
}

#[test]
fn the_renderer_has_12_transitions_of_a_raw_21() {
    let case = Case::read(fixtures().join("workloads/renderer.xir"));
    let certificate = case.analyze(&Options::default()).unwrap();
    let raw = path_insensitive(&case.module, certificate.root()).unwrap();
    assert_eq!((certificate.transitions().len(), raw.len()), (12, 21));
    assert!(certificate.census().chosen_arms > 0);
}

#[test]
fn a_transfer_past_a_live_export_is_blamed_on_its_branch() {
    let case = Case::read(fixtures().join("transitions/transfer-bypasses-export.xir"));
    let error = case.analyze(&Options::default()).unwrap_err();
    assert_eq!(error.place(), Place::Term(case.module.func("main").unwrap(), xir_core::Block::ENTRY));
    assert!(error.to_string().contains("`Sorted`") && !error.to_string().contains("widened"));
}

#[test]
fn a_refusal_that_widening_may_have_caused_says_so() {
    let text = "xir 1\ncoro @main(%a: bool) {\nstart:\n%never = xor bool %a, %a\nbr %never, woken, wait
                wait:\nsuspend W, export key i32 1\nwoken:\nresume W\nret\n}";
    let module = Module::parse(text).unwrap();
    let certify = |options| analyze(&module, module.func("main").unwrap(), &options);
    assert!(certify(Options::default()).is_ok());
    assert!(certify(Options::default().with_budget(0)).unwrap_err().to_string().contains("widened"));
}

/// A worker that waited for another pool would take up further jobs meanwhile, each on top of the last.
#[test]
fn a_pool_runs_one_analysis_at_a_time_on_each_thread() {
    use rayon::prelude::*;
    thread_local!(static BUSY: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });
    let case = Case::read(fixtures().join("transitions/retire-24-retained.xir"));
    let certify = |job: u32| {
        assert!(!BUSY.replace(true));
        // The small budget needs a collector.
        let options =
            if job.is_multiple_of(10) { Options::default().with_budget(40) } else { Options::default() };
        let seal = case.analyze(&options).unwrap().seal();
        BUSY.set(false);
        seal.to_string()
    };
    let pool = rayon::ThreadPoolBuilder::new().num_threads(4).build().unwrap();
    assert_eq!(pool.install(|| (0..200).into_par_iter().map(certify).collect::<BTreeSet<_>>()).len(), 2);
}
