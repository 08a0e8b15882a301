//! `xirc verify`.

use std::path::PathBuf;

use super::input::Input;
use super::wasm::WasmArgs;
use super::{Console, Failure, files};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The evidence, or `-` for standard input.
    evidence: PathBuf,
    /// Also refuse it unless it names this module as its source.
    #[arg(long, value_name = "FILE")]
    source: Option<PathBuf>,
    #[command(flatten)]
    wasm: WasmArgs,
}

pub(super) fn run(args: &Args, console: &Console<'_>) -> Result<(), Failure> {
    let (name, bytes) = (files::name(&args.evidence), files::read(&args.evidence, files::DATA_BYTES)?);
    let evidence = x64_template_proof::verify_evidence(&bytes).map_err(|why| Failure::refused(&name, why))?;
    if let Some(input) =
        args.source.as_deref().map(|path| Input::load(path, None, &args.wasm.suspend)).transpose()?
        && input.module.seal() != evidence.source()
    {
        return Err(Failure::refused(
            name,
            format_args!("it is evidence for another module than {}", input.name),
        ));
    }
    let (source, root, totals) = (evidence.source(), evidence.verdict().root(), evidence.verdict().totals());
    Ok(console.print(format_args!("verified {name}\nsource {source}\nroot {root}\n{totals}\n"))?)
}
