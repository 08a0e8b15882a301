//! One thread serves thousands of WASI programs, each of which is blocked in a read.
//!
//! `cargo run --release --example serve [COUNT] [MODULE LINE]` starts COUNT programs, 10,000 by default, and runs
//! each until it waits for input. Three times it then gives each a line and runs it until it waits again. It prints
//! the memory that a waiting program costs. The default module waits 20 calls deeper after each line.

use std::time::Instant;
use std::{env, fs};

use xir_wasi::{Linker, MODULE, Pipes, Stop, Wasi};
use xirc::runtime::{Engine, Frame, Native, Pool, Session, State};
use xirc::xir::host::{Buffer, Fault};
use xirc::{Options, Pipeline};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The most that each program's memory can grow to. Only the pages that it writes take room.
const MEMORY_BYTES: u64 = 64 << 20;

/// All that a waiting program has besides its frame and its arena. It has no thread and no stack.
struct Program {
    instance: Buffer,
    wasi: Wasi,
    pipes: Pipes,
}

impl Program {
    /// Starts it, or tries its call again, and runs it until it is blocked. Tells whether it is, or has ended.
    fn run(
        &mut self,
        engine: &Native,
        linker: &Linker<'_>,
        frame: &mut Frame<'_>,
        start: bool,
    ) -> Result<bool> {
        let instance = self.instance.share();
        let mut session =
            Session::new(engine, &[instance], linker.host(instance, &mut self.wasi, &mut self.pipes))?;
        let mut steps = || -> std::result::Result<(), Fault> {
            if start && session.start(frame, &[])? == State::Returned {
                return Ok(());
            }
            while let Some(token) = frame.token() {
                session.host().serve(token.name(), frame.exports())?;
                session.resume(frame)?;
            }
            Ok(())
        };
        match steps().map_err(|fault| Stop::of(&fault).ok_or(fault)) {
            Err(Ok(Stop::Blocked(_))) => Ok(true),
            Ok(()) | Err(Ok(_)) => Ok(false),
            Err(Err(fault)) => Err(fault.into()),
        }
    }
}

fn main() -> Result {
    let mut args = env::args().skip(1);
    let count = args.next().map_or(Ok(10_000), |count| count.parse())?;
    let module = args.next().map_or(Ok(include_bytes!("nest.wat").into()), fs::read)?;
    let line = args.next().unwrap_or_else(|| "(".repeat(20)) + "\n";

    let mut translation = xir_wasm::Options::default();
    translation.suspend_if_imported =
        ["fd_read", "poll_oneoff"].map(|call| format!("{MODULE}.{call}")).into();
    let (source, manifest) = xir_wasm::translate(&module, &translation)?;
    let mut options = Options::default();
    options.entry = "_start".into();
    options.opt.loop_tail_calls = false;
    let (engine, linker) = (Pipeline::new(options).compile(&source)?, Linker::new(&manifest)?);

    let before = resident_bytes()?;
    let mut pool = Pool::new(engine.interface(), count)?;
    let new = |_| {
        Ok(Program { instance: manifest.instance(MEMORY_BYTES)?, wasi: Wasi::new(), pipes: Pipes::default() })
    };
    let mut programs = (0..count).map(new).collect::<Result<Vec<_>>>()?;
    for round in 0..=3 {
        let (start, mut blocked, mut answer) = (Instant::now(), 0, Vec::new());
        for (index, program) in programs.iter_mut().enumerate() {
            program.pipes.input.extend(if round > 0 { line.as_bytes() } else { &[] });
            blocked += usize::from(program.run(&engine, &linker, &mut pool.frame(index), round == 0)?);
            answer = std::mem::take(&mut program.pipes.output);
        }
        let (micros, each) = (start.elapsed().as_secs_f64() * 1e6, count.max(1) as f64);
        println!(
            "round {round}: {blocked} blocked, {:.1} µs and {:.1} KiB each; the last said {:?}",
            micros / each,
            resident_bytes()?.saturating_sub(before) as f64 / 1024.0 / each,
            String::from_utf8_lossy(&answer),
        );
    }
    Ok(())
}

/// The memory of this process, with its page tables.
fn resident_bytes() -> Result<u64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let field = |line: &str| {
        let value = line.strip_prefix("VmRSS:").or(line.strip_prefix("VmPTE:"))?;
        value.trim_end_matches("kB").trim().parse::<u64>().ok()
    };
    Ok(status.lines().filter_map(field).sum::<u64>() * 1024)
}
