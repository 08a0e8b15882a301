//! `cargo xtask wast`: runs WebAssembly's `.wast` scripts on the interpreter and as machine code.
//!
//! A command counts once, and passes only if it passes on both.

mod engine;
mod imports;
mod instance;
mod script;
mod store;
mod tags;
mod verdict;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;

use engine::Engine;
use store::Store;
use verdict::{Tally, Verdict};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Folders of scripts, or single scripts.
    #[arg(required = true, value_name = "DIR")]
    paths: Vec<PathBuf>,
}

pub(crate) fn run(args: Args) -> Result<()> {
    let mut files = Vec::new();
    for path in &args.paths {
        files.extend(scripts(path).with_context(|| format!("cannot read {}", path.display()))?);
    }
    let outcomes: Vec<_> = files.par_iter().map(|file| run_script(fs::read_to_string(file))).collect();
    let mut total = Tally::default();
    for (file, verdicts) in files.iter().zip(&outcomes) {
        print!("{}", verdict::report(file, verdicts));
        total.extend(verdicts);
    }
    println!("{total}");
    ensure!(total.failed == 0, "not every command passed");
    Ok(())
}

fn scripts(path: &Path) -> Result<Vec<PathBuf>> {
    if path.is_file() {
        return Ok(vec![path.into()]);
    }
    let mut files = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|extension| extension == "wast"));
    files.sort();
    ensure!(!files.is_empty(), "it holds no .wast file");
    Ok(files)
}

/// The line and the verdict of each command.
fn run_script(text: std::io::Result<String>) -> Vec<(usize, Verdict)> {
    let commands = match text.map_err(anyhow::Error::from).and_then(|text| script::parse(&text)) {
        Ok(commands) => commands,
        Err(error) => return vec![(1, Verdict::Failed(format!("cannot read the script: {error}")))],
    };
    let (mut interpreted, mut native) = (Store::new(Engine::Interpreter), Store::new(Engine::Native));
    let mut both = |command| interpreted.run(command).zip(native.run(command)).map(Verdict::of_both);
    commands.iter().filter_map(|(line, command)| Some((*line, both(command)?))).collect()
}

#[cfg(test)]
mod tests;
