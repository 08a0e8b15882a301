//! The file tests: each `.xir` under `fixtures/` states its own expectations.
//!
//! | Directive | Holds if |
//! |---|---|
//! | `;; edges: A->B …` | these are exactly the certified transitions |
//! | `;; has-edges:`, `;; no-edges:` | these are, or are not, among them |
//! | `;; widened: false` | the analysis kept within its budget |
//! | `;; frame: N` | the frame has at most N bytes |
//! | `;; growth: R` | splitting grows the module at most R times |
//! | `;; run: OPTIONS` | every engine prints the `;; >` lines that follow |
//! | `;; error: WORD …` | it is refused, with these words and the line that is marked `; <- here` |
//! | `;; bench: OPTIONS` | always: it is for benchmarks |

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::{fs, iter, thread};

use serde_json::Value;

use crate::common::{ENGINES, Scratch, fixture, text, xirc};

const DIRECTIVES: [&str; 8] =
    ["edges", "has-edges", "no-edges", "widened", "frame", "growth", "error", "bench"];

const TWISTS: [&str; 4] =
    ["native --scheduler fused", "native --layout soa", "split --layout soa", "split --scheduler fused"];

#[derive(Default)]
struct Case<'a> {
    stated: BTreeMap<&'a str, Vec<&'a str>>,
    /// Options, and the lines that they print.
    runs: Vec<(&'a str, Vec<&'a str>)>,
    marked_line: Option<usize>,
    faults: Vec<String>,
}

impl<'a> Case<'a> {
    fn new(text: &'a str) -> Self {
        let mut case = Self::default();
        for (number, line) in (1..).zip(text.lines()) {
            if let Some(printed) = line.strip_prefix(";; >") {
                case.runs.last_mut().expect("output follows a run").1.push(printed.trim());
            } else if let Some(options) = line.strip_prefix(";; run:") {
                case.runs.push((options, Vec::new()));
            } else if let Some((name, words)) = line.strip_prefix(";; ").and_then(|rest| rest.split_once(':'))
            {
                case.require(DIRECTIVES.contains(&name), || format!("unknown directive `{name}`"));
                case.stated.entry(name).or_default().extend(words.split_whitespace());
            } else if line.contains("; <- here") {
                case.marked_line = Some(number);
            }
        }
        case
    }

    fn require(&mut self, holds: bool, fault: impl FnOnce() -> String) {
        if !holds {
            self.faults.push(fault());
        }
    }

    fn words(&self, directive: &str) -> BTreeSet<&'a str> {
        self.stated.get(directive).into_iter().flatten().copied().collect()
    }

    fn figure(&self, directive: &str) -> f64 {
        self.words(directive).first().map_or(f64::INFINITY, |figure| figure.parse().unwrap())
    }

    fn check_error(&mut self, file: &Path) {
        let replay = xirc("replay", file, "");
        self.require(replay.status == 1, || format!("want a refusal, got status {}", replay.status));
        // The cause must be in the message, and not only in the file's name or a quoted line.
        let message = replay.err.replace(file.to_str().unwrap(), "").to_lowercase();
        let message: Vec<_> =
            message.lines().filter(|line| !line.contains("<- here") && !line.contains(";; ")).collect();
        for word in self.words("error") {
            self.require(message.concat().contains(&word.to_lowercase()), || {
                format!("no `{word}` in {message:?}")
            });
        }
        if let Some(line) = self.marked_line {
            self.require(replay.err.contains(&format!(":{line}:")), || format!("line {line} is not named"));
        }
    }

    /// With a `budget`, only soundness is asked for.
    fn check_report(&mut self, file: &Path, budget: &str) {
        let replay = xirc("replay", file, &format!("--json {budget}"));
        let Ok(report) = serde_json::from_str::<Value>(&replay.out) else {
            return self.faults.push(format!("replay fails: {}", replay.err));
        };
        let edges: Vec<(String, String)> = serde_json::from_value(report["edges"].clone()).unwrap();
        let edges: Vec<_> = edges.iter().map(|(from, to)| format!("{from}->{to}")).collect();
        let edges: BTreeSet<_> = edges.iter().map(String::as_str).collect();
        let needed = &self.words("edges") | &self.words("has-edges");
        self.require(needed.is_subset(&edges), || {
            format!("real transitions are missing: {:?}", &needed - &edges)
        });
        if !budget.is_empty() {
            return;
        }
        let kept = if self.stated.contains_key("edges") {
            &edges - &needed
        } else {
            &edges & &self.words("no-edges")
        };
        self.require(kept.is_empty(), || format!("false transitions are kept: {kept:?}"));
        let widened = report["widened"].to_string();
        self.require(self.words("widened").iter().all(|&it| it == widened), || {
            format!("widened is {widened}")
        });
        let [frame, before, after] =
            ["frame_bytes", "instructions", "split_instructions"].map(|key| report[key].as_f64().unwrap());
        self.require(frame <= self.figure("frame"), || format!("the frame has {frame} bytes"));
        self.require(after <= before * self.figure("growth"), || {
            format!("{before} instructions grew to {after}")
        });
    }

    fn check_runs(&mut self, file: &Path, budget: &str) {
        for (number, (options, want)) in (1..).zip(self.runs.clone()) {
            let status = if want.iter().any(|line| line.starts_with("trap ") || line.starts_with("throw ")) {
                3
            } else {
                0
            };
            // The first runs of a file are also compiled in one of the other ways each.
            let twisted = TWISTS.get(number - 1);
            for engine in ENGINES.iter().chain(twisted) {
                let run = xirc("run", file, &format!("{options} {budget} --engine {engine}"));
                let got: Vec<_> = run.out.lines().collect();
                let differs =
                    (0..want.len().max(got.len())).find(|&at| !same_line(want.get(at), got.get(at)));
                self.require(run.status == status && differs.is_none(), || {
                    let lines = differs.map(|at| (at + 1, want.get(at), got.get(at)));
                    format!(
                        "run {number}, {engine}: status {}, (line, want, got) {lines:?} {}",
                        run.status, run.err
                    )
                });
            }
        }
    }
}

fn same_line(want: Option<&&str>, got: Option<&&str>) -> bool {
    let [want, got] =
        [want, got].map(|line| line.map_or(Vec::new(), |line| line.split([' ', '=']).collect()));
    want.len() == got.len() && want.iter().zip(got).all(|(want, got)| *want == got || same_float(want, got))
}

/// A float may be spelt in several ways, and an `f32` can even have two shortest spellings.
fn same_float(want: &str, got: &str) -> bool {
    let (Ok(a), Ok(b)) = (want.parse::<f64>(), got.parse::<f64>()) else { return false };
    let short = |x: f64| format!("{x:.8e}").parse() == Ok(x);
    let same_f32 = short(a) && short(b) && a as f32 != 0.0 && a as f32 == b as f32;
    want.contains(['.', 'e']) && (a.to_bits() == b.to_bits() || same_f32)
}

fn faults(file: &Path, budget: &str) -> Vec<String> {
    let text = String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned();
    let mut case = Case::new(&text);
    if case.stated.contains_key("error") {
        case.check_error(file);
    } else {
        case.check_report(file, budget);
        case.check_runs(file, budget);
    }
    case.faults.iter().map(|fault| format!("{}: {fault}", file.display())).collect()
}

fn check_all(folder: &str, budget: &str) {
    let (mut files, mut folders) = (Vec::<PathBuf>::new(), vec![fixture(folder)]);
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                folders.push(path);
            } else if path.extension().is_some_and(|it| it == "xir") {
                files.push(path);
            }
        }
    }
    files.sort();
    // Plain threads: the command waits for rayon's, so it must not run on one.
    let next = AtomicUsize::new(0);
    let work = || -> Vec<_> {
        iter::from_fn(|| files.get(next.fetch_add(1, Relaxed)))
            .flat_map(|file| faults(file, budget))
            .collect()
    };
    let faults =
        thread::scope(|scope| [(); 4].map(|()| scope.spawn(work)).map(|thread| thread.join().unwrap()))
            .concat();
    assert!(!files.is_empty() && faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn every_fixture_holds() {
    check_all("", "");
}

#[test]
fn a_tiny_budget_loses_no_transition_and_changes_no_run() {
    check_all("transitions", "--budget 2");
    check_all("small-integers", "--budget 2");
}

#[test]
fn each_directive_can_fail() {
    let program =
        text("coro @main() -> f32 { | s: | suspend A, export v f32 0.1 | a: | resume A | ret 1.5 | }");
    let scratch = Scratch::new();
    let fails =
        |directive| !faults(&scratch.write("case.xir", format!("{directive}\n{program}")), "").is_empty();
    assert!(!fails(";; edges: entry->A\n;; run:\n;; > suspend A v=1e-1\n;; > return 1.50"));
    for wrong in [
        ";; edges:",
        ";; has-edges: A->A",
        ";; no-edges: entry->A",
        ";; widened: true",
        ";; frame: 0",
        ";; growth: 0.1",
        ";; error: A",
        ";; edge: entry->A",
        ";; run:\n;; > suspend A v=0.1",
        ";; run:\n;; > suspend A v=0.11\n;; > return 1.5",
    ] {
        assert!(fails(wrong), "{wrong}");
    }
}
