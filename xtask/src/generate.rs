//! `cargo xtask gen`: writes a generated program.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use xir_gen::{Features, Growth, Large};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// `random`, `boolean`, a large shape, or a shape for measuring growth
    #[arg(value_parser = shapes())]
    shape: String,
    /// About how many instructions a large shape has, or how many parts a shape for measuring growth
    #[arg(long)]
    size: Option<usize>,
    /// Put the parts of a shape for measuring growth in a coro that the root calls twice
    #[arg(long)]
    in_callee: bool,
    /// Which random program
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// The file to write: text if its name ends in `.xir`, else a capture
    #[arg(short, long)]
    output: PathBuf,
}

fn shapes() -> clap::builder::PossibleValuesParser {
    clap::builder::PossibleValuesParser::new(
        Large::ALL
            .iter()
            .map(|shape| shape.name())
            .chain(Growth::ALL.iter().map(|shape| shape.name))
            .chain(["random", "boolean"]),
    )
}

pub(crate) fn run(args: Args) -> Result<()> {
    let program = match args.shape.as_str() {
        "boolean" => xir_gen::Program { module: xir_gen::boolean(args.seed), args: Vec::new() },
        "random" => xir_gen::random(args.seed, &Features::default()),
        name if let Some(shape) = Growth::ALL.iter().find(|shape| shape.name == name) => {
            shape.generate(args.size.unwrap_or(1000), args.in_callee)
        }
        name => {
            let shape: Large = name.parse().map_err(|error| anyhow!("{error}"))?;
            shape.generate(args.size.unwrap_or(shape.default_size()))
        }
    };
    let is_text = args.output.extension().is_some_and(|extension| extension == "xir");
    let bytes = if is_text { program.module.to_string().into_bytes() } else { program.module.capture() };
    write_whole(&args.output, &bytes).with_context(|| format!("cannot write {}", args.output.display()))?;
    eprintln!("{}: {} instructions", args.output.display(), program.module.inst_count());
    // On standard output, so that `xirc run FILE $(cargo xtask gen ...)` runs it.
    println!("{}", program.args.iter().map(|arg| format!("--arg={arg}")).collect::<Vec<_>>().join(" "));
    Ok(())
}

/// Writes all of `bytes` to `path`, or leaves it as it was.
fn write_whole(path: &Path, bytes: &[u8]) -> Result<()> {
    // A plain temporary file would stay readable by its owner alone.
    let folder = path.parent().unwrap_or(Path::new("."));
    let mut file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
    file.write_all(bytes)?;
    file.persist(path)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_output_has_the_permissions_of_any_new_file() {
        let dir = tempfile::tempdir().unwrap();
        let [ours, plain] = ["ours", "plain"].map(|name| dir.path().join(name));
        write_whole(&ours, b"xir 1").unwrap();
        File::create(&plain).unwrap();
        assert_eq!(ours.metadata().unwrap().permissions(), plain.metadata().unwrap().permissions());
    }
}
