//! The Extension handlers of LLVM's C host.

use std::collections::BTreeMap;
use std::fmt::Write;

use anyhow::{Result, ensure};
use xir_core::{Binding, Const, Scalar, Term};

use super::invocation::Invocation;

impl Invocation {
    /// A handler for each Extension. It hands out the values of its `--ext`, or leaves its bindings as they are.
    pub(super) fn write_handlers(&self, c: &mut String) -> Result<()> {
        let mut rewind = String::new();
        for (at, (name, uses)) in self.written_bindings().into_iter().enumerate() {
            let mut body = String::new();
            if let Some(list) = self.scripts.get(name) {
                ensure!(
                    uses.iter().all(|it| *it == uses[0]),
                    "the uses of `{name}` write different bindings"
                );
                writeln!(c, "static size_t cursor{at};")?;
                write!(rewind, "cursor{at} = 0; ")?;
                for &(binding, ty) in &uses[0] {
                    let bits = list.split(',').map(|text| Ok(format!("{}u", Const::parse(ty, text)?.bits())));
                    let values = bits.collect::<Result<Vec<_>>>()?;
                    writeln!(body, "static const uint64_t values{binding}[] = {{{}}};", values.join(", "))?;
                    writeln!(body, "if (cursor{at} >= {}) cursor{at} = 0;", values.len())?;
                    writeln!(body, "bindings[{binding}] = values{binding}[cursor{at}++];")?;
                }
            }
            writeln!(c, "void handler{at}(uint64_t *) __asm__(\"xir_extension_{name}\");")?;
            writeln!(c, "void handler{at}(uint64_t *bindings) {{\n{body}}}")?;
        }
        Ok(writeln!(c, "static void rewind_scripts(void) {{ {rewind}}}")?)
    }

    /// For each use of each Extension, the place and type of each binding that it writes.
    fn written_bindings(&self) -> BTreeMap<&str, Vec<Vec<(usize, Scalar)>>> {
        let mut uses = BTreeMap::<_, Vec<_>>::new();
        for func in self.module.funcs.values() {
            let written = |(at, binding): (usize, &Binding)| {
                let ty = func.values.ty(binding.value).pointee()?.scalar()?;
                binding.access.writes().then_some((at, ty))
            };
            for block in func.blocks.values() {
                let Term::Suspend(suspend) = &block.term else { continue };
                for ext in &suspend.extensions {
                    uses.entry(&*ext.name)
                        .or_default()
                        .push(ext.bindings.iter().enumerate().filter_map(written).collect());
                }
            }
        }
        uses
    }
}
