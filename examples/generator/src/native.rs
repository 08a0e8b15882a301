//! The rest of the way: checked machine code, run in memory or linked into an executable.

use std::fs;
use std::path::Path;
use std::process::Command;

use xir_core::Verified;
use xir_core::host::Buf;
use xirc::runtime::{Engine, Pool, Session, State};
use xirc::{Options, Pipeline};

use crate::{ARENA_BYTES, Error, MEMORY_WORDS, Sink};

/// Compiles a program, runs it to its end, and gives `each` what it prints and what `main` yields.
pub fn execute(module: &Verified, args: &[i64], each: impl FnMut(i64)) -> Result<(), Error> {
    let engine = Pipeline::new(Options::default()).compile(module)?;
    let args: Vec<_> = args.iter().map(|&arg| arg.into()).collect();
    let mut memory = vec![0_i64; MEMORY_WORDS];

    let mut session = Session::new(&engine, &[Buf::new(&mut memory)], Sink(each))?;
    let mut pool = Pool::with_arena_limit(engine.interface(), 1, ARENA_BYTES)?;
    let mut frame = pool.frame(0);
    let mut state = session.start(&mut frame, &args)?;
    while state != State::Returned {
        let value: i64 = session.port().item(0).ok_or("a yield has a value")?;
        session.host().0(value);
        state = session.send(&mut frame, &[0_i64.into()])?;
    }
    Ok(())
}

/// Builds an executable at `output` that does what [`execute`] does, with the system's C compiler.
pub fn build(module: &Verified, output: &Path) -> Result<(), Error> {
    let mut pipeline = Pipeline::new(Options::default());
    let (split, interface) = pipeline.split(module)?.split.into_parts();
    let code = pipeline.split_code(split, &interface)?;
    let writer =
        x64_object::Writer::new(&code.checked, &interface).with_source(module).with_debug_info(&code.plan);
    let object = writer.write("program")?;

    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("program.o"), object.elf())?;
    fs::write(folder.path().join("program.h"), object.header())?;
    fs::write(folder.path().join("main.c"), include_str!("main.c"))?;
    let count = interface.params().len() - 1;
    let args: String = (1..=count).map(|at| format!("atoll(argv[{at}]),")).collect();
    let defines = [
        format!("-DCOUNT={count}"),
        format!("-DARGS={args}"),
        format!("-DMEMORY_WORDS={MEMORY_WORDS}"),
        format!("-DARENA_BYTES={ARENA_BYTES}"),
    ];
    let files = ["main.c", "program.o"].map(|name| folder.path().join(name));
    let status = Command::new("cc").arg("-O2").args(defines).args(files).arg("-o").arg(output).status()?;
    if status.success() { Ok(()) } else { Err("the C compiler failed".into()) }
}
