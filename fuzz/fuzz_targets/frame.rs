//! A bare frame is refused or, whatever its bits, continues within bounds on both engines.
//!
//! The first byte picks a program, and the rest is XORed onto the end of a frame that it really saved.

#![no_main]

use std::sync::LazyLock;

use xir_core::host::Buffer;
use xir_gen::{Features, Program, Recorder};
use xirc::runtime::{Engine, Native, Pool, Session};
use xirc::{Interpreted, Options, Pipeline, Storage};

const CHECKSUM_BYTES: usize = 32;

struct Subject {
    split: Interpreted,
    native: Native,
    saved: Vec<u8>,
}

static SUBJECTS: LazyLock<Vec<Subject>> = LazyLock::new(|| (0..).filter_map(subject).take(24).collect());

/// The program of `seed` at its first suspension, if no frame can make one of its steps endless.
fn subject(seed: u64) -> Option<Subject> {
    let program = xir_gen::random(seed, &Features { blocks: 6, ..Features::default() });
    let mut options = Options::default();
    options.split.storage = [Storage::Aos, Storage::Soa { lanes: 3 }][seed as usize % 2];
    let mut pipeline = Pipeline::new(options);
    let front = pipeline.split(&program.module).unwrap();
    let split = xir_fuzz::is_loop_free(front.split.module()).then(|| front.interpreted().unwrap())?;
    let saved = first_frame(&program, &split)?;
    let (module, interface) = front.split.into_parts();
    Some(Subject { split, native: pipeline.native(module, interface).unwrap(), saved })
}

fn first_frame(program: &Program, engine: &Interpreted) -> Option<Vec<u8>> {
    let (mut buffers, mut pool) = (program.buffers(), Pool::new(engine.interface(), 1).unwrap());
    let shared: Vec<_> = buffers.iter_mut().map(Buffer::share).collect();
    let mut session = Session::new(engine, &shared, Recorder::default()).unwrap();
    session.start(&mut pool.frame(0), &program.scalars()).ok()?;
    pool.frame(0).save().ok()
}

libfuzzer_sys::fuzz_target!(init: { xir_fuzz::init(); LazyLock::force(&SUBJECTS); }, |input: &[u8]| {
    let Some((&pick, flips)) = input.split_first() else { return };
    let subject = &SUBJECTS[usize::from(pick) % SUBJECTS.len()];
    let mut file = subject.saved.clone();
    file.iter_mut().rev().skip(CHECKSUM_BYTES).zip(flips).for_each(|(byte, flip)| *byte ^= flip);
    let file = xir_fuzz::mend(&file).unwrap();
    xir_fuzz::continue_briefly(&subject.split, |frame| frame.restore(&file).is_ok());
    xir_fuzz::continue_briefly(&subject.native, |frame| frame.restore(&file).is_ok());
});
