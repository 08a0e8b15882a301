//! The README, the docs and the ADRs: their links lead somewhere, and their sessions print what they show.
//!
//! A *session* is a `console` block. Each line after `$ ` is run by `sh`, and the lines below it are what that writes
//! to standard output and standard error. A line that holds only `…` stands for any lines.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, iter};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use crate::common::{Scratch, finish, fixture};

/// What the tests need of one Markdown file.
#[derive(Default)]
struct Page {
    sessions: String,
    links: Vec<String>,
    anchors: Vec<String>,
}

impl Page {
    fn read(file: &Path) -> Self {
        let (source, mut page, mut text) =
            (fs::read_to_string(file).unwrap(), Self::default(), String::new());
        let mut is_session = false;
        for event in Parser::new_ext(&source, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.to_string());
                }
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::Start(Tag::CodeBlock(kind)) => {
                    is_session = kind == CodeBlockKind::Fenced("console".into());
                    text.clear();
                }
                Event::Text(part) | Event::Code(part) => text += &part,
                Event::End(TagEnd::Heading(_)) => page.anchors.push(anchor(&text)),
                Event::End(TagEnd::CodeBlock) if is_session => page.sessions += &text,
                _ => {}
            }
        }
        page
    }
}

/// The name by which GitHub links to a heading.
fn anchor(heading: &str) -> String {
    let is_kept = |letter: &char| letter.is_alphanumeric() || "-_".contains(*letter);
    heading.to_lowercase().replace(' ', "-").chars().filter(is_kept).collect()
}

fn pages() -> Vec<PathBuf> {
    let entries = ["..", "../docs", "../adr", "../fuzz"].map(|folder| fs::read_dir(fixture(folder)).unwrap());
    let files = entries.into_iter().flatten().map(|entry| entry.unwrap().path());
    files.filter(|file| file.extension().is_some_and(|it| it == "md")).collect()
}

/// Whether `printed` is `shown`, with any lines in place of each `…`.
fn matches(shown: &[&str], printed: &[&str]) -> bool {
    let Some(gap) = shown.iter().position(|&line| line == "…") else { return shown == printed };
    printed.starts_with(&shown[..gap])
        && (gap..=printed.len()).any(|end| matches(&shown[gap + 1..], &printed[end..]))
}

#[test]
fn a_gap_stands_for_any_lines_and_the_others_must_be_the_same() {
    let printed = ["a", "b", "c", "b"];
    assert!(matches(&["a", "…", "b"], &printed) && matches(&["…", "b", "…", "c", "…"], &printed));
    assert!(!matches(&["a", "…", "c"], &printed) && !matches(&["b", "…"], &printed));
    assert!(!matches(&["a", "b", "c"], &printed));
}

#[test]
fn every_link_leads_to_a_file_and_its_heading() {
    let mut broken = Vec::new();
    for file in pages() {
        for link in Page::read(&file).links.iter().filter(|link| !link.contains("://")) {
            let (path, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if path.is_empty() { file.clone() } else { file.with_file_name(path) };
            let has_heading = || Page::read(&target).anchors.iter().any(|anchor| anchor == heading);
            if !(target.exists() && (heading.is_empty() || has_heading())) {
                broken.push(format!("{}: {link}", file.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn every_session_prints_what_it_shows() {
    let folder = Path::new(env!("CARGO_BIN_EXE_xirc")).parent().unwrap().into();
    let path = env::var_os("PATH").unwrap();
    let path = env::join_paths(iter::once(folder).chain(env::split_paths(&path))).unwrap();
    let (mut commands, mut faults) = (0, String::new());
    for file in pages() {
        // A session reads the project's files, and writes beside them.
        let scratch = Scratch::new();
        for name in ["docs", "fixtures"] {
            std::os::unix::fs::symlink(fixture("..").join(name), scratch.path(name)).unwrap();
        }
        for exchange in format!("\n{}", Page::read(&file).sessions).split("\n$ ").skip(1) {
            let lines: Vec<_> = exchange.lines().collect();
            let (command, shown) = (lines[0], &lines[1..]);
            let mut shell = Command::new("sh");
            shell.arg("-c").arg(format!("exec 2>&1; {command}")).env("PATH", &path);
            let printed = finish(shell.current_dir(scratch.path(""))).out;
            if !matches(shown, &printed.lines().collect::<Vec<_>>()) {
                faults += &format!("{}:\n$ {command}\n{printed}\n", file.display());
            }
            commands += 1;
        }
    }
    assert!(faults.is_empty(), "these commands print something else than the manual shows:\n\n{faults}");
    assert!(commands > 0);
}
