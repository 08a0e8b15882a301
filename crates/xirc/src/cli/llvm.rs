//! `xirc emit --llvm`.

use super::compile::{CompileArgs, Layout, stages};
use super::input::Input;
use super::{Console, Failure, blame, wasm};
use crate::Pipeline;

const OTHER_FORMS: [&str; 3] = ["object", "asm", "spirv"];

#[derive(clap::Args)]
#[command(next_help_heading = "LLVM")]
pub(super) struct LlvmArgs {
    /// The target: a triple of a 64-bit little-endian CPU, or nvptx64 or amdgcn for a GPU's kernel [default: any
    /// such CPU].
    #[arg(long, value_name = "TRIPLE", conflicts_with_all = OTHER_FORMS)]
    target: Option<xir_llvm::Target>,
    /// Write the kernel that a GPU gets, but for a CPU.
    #[arg(long, conflicts_with_all = OTHER_FORMS)]
    kernel: bool,
    /// Turn each suspension that has no Extension into a jump.
    #[arg(long, conflicts_with_all = OTHER_FORMS, conflicts_with = "unsplit")]
    fused: bool,
    /// Leave the splitting to LLVM's own coroutines.
    #[arg(long, conflicts_with_all = OTHER_FORMS, conflicts_with = "header")]
    unsplit: bool,
}

/// The text of a module, and its C header if it has one.
pub(super) struct Written {
    pub(super) text: String,
    pub(super) header: Option<String>,
}

impl LlvmArgs {
    pub(super) fn compile(
        &self,
        input: &Input,
        compile: &CompileArgs,
        prefix: Option<&str>,
        console: &Console<'_>,
    ) -> Result<Written, Failure> {
        let mut options = xir_llvm::Options::default();
        options.prefix = prefix.map_or(options.prefix, String::from);
        (options.target, options.kernel) = (self.target.clone(), self.kernel);
        let mut stage_options = compile.options(input, Layout::Aos);
        stage_options.split.fused = self.fused;
        let mut pipeline = Pipeline::new(stage_options);
        let written = stages(&mut pipeline, input, console, |pipeline| {
            if self.unsplit {
                let written = xir_llvm::coroutine(&input.module, pipeline.root(&input.module)?, &options);
                // LLVM has no use for the certificate, but it is what refuses a transfer past an export.
                if written.is_ok() {
                    pipeline.certify(&input.module)?;
                }
                return Ok(written.map(|text| Written { text, header: None }));
            }
            let (split, interface) = pipeline.split(&input.module)?.split.into_parts();
            let instance =
                input.manifest.as_ref().map(|manifest| wasm::c_definitions(manifest, &options.prefix));
            Ok(xir_llvm::split(&split, &interface, &options).and_then(|text| {
                let header = xir_llvm::header(&split, &interface, &options)? + &instance.unwrap_or_default();
                Ok(Written { text, header: Some(header) })
            }))
        })?;
        written.map_err(|why| {
            let place = blame::header(&input.module, &pipeline.options().entry);
            input.refuse(&why, place.filter(|_| matches!(why, xir_llvm::Error::TooLarge(_))))
        })
    }
}
