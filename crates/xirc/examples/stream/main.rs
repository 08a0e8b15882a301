//! Blocking C code as a coroutine that outlives its process.
//!
//! `cargo run --release --example stream` builds `decoder.c` with `clang-22` and `lld-22`, and has it decode a
//! text. At each `read` the decoder suspends and is saved with its memory; a new process restores it, and
//! answers.

mod encoder;

use std::cell::Cell;
use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs};

use xirc::runtime::{Accessor, Engine, Pool, Saved, Session, State};
use xirc::xir::host::Registry;
use xirc::xir::{Scalar, Type};
use xirc::{Options, Pipeline};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The token and the Extension of the import that suspends.
const READ: &str = "env.read";

fn main() -> Result {
    match env::args_os().nth(1) {
        Some(folder) => step(Path::new(&folder)),
        None => conduct(),
    }
}

/// Builds the decoder and its input, and starts a process for each step.
fn conduct() -> Result {
    let folder = tempfile::tempdir()?;
    let (folder, source) = (folder.path(), include_str!("decoder.c"));
    fs::write(folder.join("decoder.c"), source)?;
    let mut clang = Command::new("clang-22");
    clang.args(["--target=wasm32", "-O2", "-nostdlib", "-Wl,--no-entry", "decoder.c", "-o", "decoder.wasm"]);
    if !clang.current_dir(folder).status().is_ok_and(|status| status.success()) {
        return Err("this example needs clang-22 and lld-22".into());
    }
    let text = [source, include_str!("main.rs")].concat();
    fs::write(folder.join("input"), encoder::encode(text.as_bytes()))?;

    let mut output = Vec::new();
    loop {
        let step = Command::new(env::current_exe()?).arg(folder).stderr(Stdio::inherit()).output()?;
        output.extend(step.stdout);
        if !step.status.success() {
            return Err("a step failed".into());
        } else if !folder.join("saved").exists() {
            break;
        }
    }
    if output != text.as_bytes() {
        return Err("the output is not the text that was encoded".into());
    }
    println!("all {} bytes are right", output.len());
    Ok(())
}

/// Starts or restores the decoder, and runs it to its next `read`. Its output goes to standard output.
fn step(folder: &Path) -> Result {
    let mut translation = xir_wasm::Options::default();
    translation.suspend.push(READ.into());
    let (source, manifest) = xir_wasm::translate(&fs::read(folder.join("decoder.wasm"))?, &translation)?;
    let mut options = Options::default();
    options.entry = "decode".into();
    let mut pipeline = Pipeline::new(options);

    let file = folder.join("saved");
    let saved =
        file.exists().then(|| -> Result<_> { Ok(Saved::from_bytes(&fs::read(&file)?)?) }).transpose()?;
    let (split, interface, mut instance) = match &saved {
        Some(saved) => {
            saved.check(manifest.origin(), "decode")?;
            (saved.module().clone(), saved.interface().clone(), saved.buffers().next().ok_or("no memory")??)
        }
        None => {
            let (split, interface) = pipeline.split(&source)?.split.into_parts();
            (split, interface, manifest.instance(1 << 20)?)
        }
    };
    let (engine, instance) = (pipeline.native(split.clone(), interface)?, instance.share());

    let answer = Cell::new(0);
    let write = [Type::Buf(Scalar::I8), Scalar::I32.into(), Scalar::I32.into()];
    let host = Registry::new()
        .handler(READ, |results| {
            results[0] = answer.get().into();
            Ok(())
        })
        .function("env.write", &write, &[], |args, _| {
            let [from, count] = [1, 2].map(|at| args[at].scalar().map_or(0, |value| value.bits()));
            let span = manifest.memory(instance).slice(from, count)?;
            let mut bytes = vec![0; span.len() as usize];
            span.read(0, &mut bytes)?;
            io::stdout().write_all(&bytes).map_err(xirc::xir::host::Fault::host)
        });
    let mut session = Session::new(&engine, &[instance], host)?;
    let mut pool = Pool::new(engine.interface(), 1)?;
    let mut frame = pool.frame(0);

    let mut position = 0;
    let state = match &saved {
        None => session.start(&mut frame, &[])?,
        Some(saved) => {
            saved.restore(&mut frame)?;
            position = usize::from_le_bytes(saved.note().try_into()?);
            let argument = |name| -> Result<u32> {
                let export = Accessor::<i32>::export(engine.interface(), READ, name)?;
                Ok(frame.get(&export).ok_or("it does not wait for a read")? as u32)
            };
            let input = fs::read(folder.join("input"))?;
            let chunk = &input[position..input.len().min(position + argument("arg1")? as usize)];
            manifest.memory(instance).write(argument("arg0")?.into(), chunk)?;
            position += chunk.len();
            answer.set(chunk.len() as i32);
            session.resume(&mut frame)?
        }
    };
    if state == State::Returned {
        eprintln!("process {}: returned {}", std::process::id(), session.results()[0]);
        return Ok(fs::remove_file(file)?);
    }
    let mut saved = Saved::new(manifest.origin(), &split, &frame)?;
    saved.add_buffer(instance, manifest.used(instance));
    saved.set_note(position.to_le_bytes().into());
    let (frame_bytes, process) = (engine.interface().frame_bytes(), std::process::id());
    eprintln!("process {process}: waits to read at byte {position}, in a frame of {frame_bytes} bytes");
    Ok(fs::write(file, saved.to_bytes())?)
}
