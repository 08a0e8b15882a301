//! A C host that runs LLVM's code as `xirc run` would run ours.

use std::fmt::Write;

use anyhow::Result;
use xir_core::TrapKind;

use super::Peer;
use super::invocation::{Argument, Invocation};

/// Room for any frame of a split module. Only what is used is ever mapped.
const SPLIT_FRAME_BYTES: usize = 256 << 20;

impl Invocation {
    /// The C source of the host.
    pub(super) fn host(&self, peer: Peer) -> Result<String> {
        let kinds: String = TrapKind::ALL.iter().map(|kind| format!("\"{kind}\",")).collect();
        let instances = self.instances.unwrap_or(1);
        let mut c = format!(
            "#define TRAP_KINDS {kinds}\n#define INSTANCES {instances}\n{}\n",
            include_str!("host.c")
        );
        self.write_data(&mut c)?;
        self.write_handlers(&mut c)?;
        self.write_run(&mut c, peer)?;
        Ok(c)
    }

    /// The buffers, and what prints the outcome.
    fn write_data(&self, c: &mut String) -> std::fmt::Result {
        let mut show = String::new();
        for (at, arg) in self.args.iter().enumerate() {
            let Argument::Buffer { name, element, runs } = arg else { continue };
            let length: u64 = runs.iter().map(|run| run.1).sum();
            writeln!(c, "static const int64_t length{at} = {length};")?;
            write!(c, "static uint{}_t data{at}[{length} + 1] = {{", element.size() * 8)?;
            let mut start = 0;
            for &(value, count) in runs.iter().filter(|run| run.1 > 0) {
                if value.bits() != 0 {
                    write!(c, "[{start} ... {}] = {}u, ", start + count - 1, value.bits())?;
                }
                start += count;
            }
            writeln!(c, "}};")?;
            write!(
                show,
                r#"printf("buf {name}"); for (int64_t i = 0; i < {length}; i++) show("{element}", data{at}[i]);"#
            )?;
            writeln!(show, r#" puts("");"#)?;
        }
        writeln!(c, "static void show_buffers(void) {{\n{show}}}")?;
        writeln!(c, "static void show_results(const uint64_t *results) {{")?;
        if self.instances.is_none() {
            let results = self.module.funcs[self.root].results.iter().enumerate();
            let results: String =
                results.map(|(at, ty)| format!(r#"show("{ty}", results[{at}]); "#)).collect();
            writeln!(c, r#"printf("return"); {results}puts("");"#)?;
        }
        writeln!(c, "}}")
    }

    /// The function that runs one instance to its end.
    fn write_run(&self, c: &mut String, peer: Peer) -> std::fmt::Result {
        // Each is a C type and an expression.
        let (mut all, mut scalars, mut buffers) = (Vec::new(), Vec::new(), Vec::new());
        for (at, arg) in self.args.iter().enumerate() {
            let (kind, words) = match *arg {
                Argument::Instance(ty) => (&mut scalars, vec![(ty.name(), "instance".into())]),
                Argument::Scalar(value) => {
                    let (ty, bits) = (value.ty().name(), value.ty().size() * 8);
                    (
                        &mut scalars,
                        vec![(ty, format!("__builtin_bit_cast({ty}, (uint{bits}_t){}u)", value.bits()))],
                    )
                }
                Argument::Buffer { .. } => {
                    (&mut buffers, vec![("void *", format!("data{at}")), ("int64_t", format!("length{at}"))])
                }
            };
            all.extend(words.clone());
            kind.extend(words);
        }
        let mut call = |result: &str, name: &str, words: &[&[(&str, String)]]| {
            let (types, values): (Vec<_>, Vec<_>) = words.concat().into_iter().unzip();
            writeln!(c, "{result} {name}({});", types.join(", "))
                .map(|()| format!("{name}({})", values.join(", ")))
        };
        let body = match peer {
            Peer::Coro => {
                let list = buffers
                    .iter()
                    .enumerate()
                    .map(|(at, word)| format!("xir_buffers[{at}] = (uint64_t){}; ", word.1));
                format!(
                    "extern uint64_t xir_buffers[];\n{}\nCoroutine *coroutine = {};
                     for (; coroutine->resume; count++) coroutine->resume(coroutine);
                     uint64_t *results = coroutine->promise;",
                    list.collect::<String>(),
                    call("Coroutine *", "xir_start", &[&scalars])?
                )
            }
            Peer::Split => {
                let fixed =
                    [("void *", "tile".into()), ("int64_t", "0".into()), ("uint64_t *", "results".into())];
                format!(
                    "static uint64_t results[{} + 1];\nvoid *tile = xir_allocate({SPLIT_FRAME_BYTES});
                     for (int32_t token = {}; token; count++) token = {};",
                    self.module.funcs[self.root].results.len(),
                    call("int32_t", "xir_start", &[&fixed, &all])?,
                    call("int32_t", "xir_step", &[&fixed, &buffers])?
                )
            }
        };
        writeln!(
            c,
            "static uint64_t *run(uint64_t instance, uint64_t *suspensions) {{\nuint64_t count = 0;\nrewind_scripts();\n{body}"
        )?;
        writeln!(c, "*suspensions += count;\nreturn results;\n}}")
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use xir_gen::Features;

    use super::super::outputs::check_outputs;
    use super::super::tools::CLANG;
    use super::*;

    fn xirc(args: &[&str]) -> String {
        let (mut out, mut err) = (Vec::new(), Vec::new());
        assert!(
            matches!(xirc::cli::run(args, &mut out, &mut err), 0 | 3),
            "{}",
            String::from_utf8_lossy(&err)
        );
        String::from_utf8(out).unwrap()
    }

    fn agrees_with_the_interpreter(peer: Peer) {
        if !xir_gen::tools::have(&[CLANG]) {
            return;
        }
        let dir = tempfile::tempdir().unwrap();
        let [source, text, host, program] =
            ["p.xir", "p.ll", "host.c", "p"].map(|name| dir.path().join(name).to_str().unwrap().to_owned());
        for seed in 0..8 {
            let generated =
                xir_gen::random(seed, &Features { extensions: peer == Peer::Coro, ..Features::default() });
            std::fs::write(&source, generated.module.to_string()).unwrap();
            let options: String = generated.args.iter().map(|arg| format!("--arg={arg} ")).collect();
            let invocation =
                Invocation::parse(xir_core::read(&std::fs::read(&source).unwrap()).unwrap(), &options)
                    .unwrap();
            let form = (peer == Peer::Coro).then_some("--unsplit");
            xirc(&["emit", "--llvm", &source, "-o", &text].into_iter().chain(form).collect::<Vec<_>>());
            std::fs::write(&host, invocation.host(peer).unwrap()).unwrap();
            let level = if seed % 2 == 0 { "-O0" } else { "-O2" };
            let mut clang = Command::new(CLANG);
            assert!(
                clang.args([level, "-w", &text, &host, "-lm", "-o", &program]).status().unwrap().success(),
                "seed {seed}"
            );
            let theirs = String::from_utf8(Command::new(&program).output().unwrap().stdout).unwrap();
            let ours = xirc(
                &["run", &source, "--engine=source"]
                    .into_iter()
                    .chain(invocation.options())
                    .collect::<Vec<_>>(),
            );
            check_outputs(&ours, &theirs).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        }
    }

    #[test]
    fn llvm_coroutines_agree_with_the_interpreter() {
        agrees_with_the_interpreter(Peer::Coro);
    }

    #[test]
    fn split_modules_in_llvm_agree_with_the_interpreter() {
        agrees_with_the_interpreter(Peer::Split);
    }
}
