//! The stages that know no target, and a host for their result. The interpreter stands where a compiler with
//! its own back end would put that.

use coro_lower::{SplitResult, Splitter};
use frame_layout::Interface;
use xir_core::host::{Arg, Buf, Memory};
use xir_core::{Func, Verified};
use xir_interp::Interpreter;

use crate::{ARENA_BYTES, Error, MEMORY_WORDS, Sink};

/// Splits one instance's coros, and checks the result.
struct Stages;

impl Splitter for Stages {
    fn split_child(&mut self, module: &Verified, root: Func) -> SplitResult {
        let mut options = frame_layout::Options::default();
        options.ref_params = true;
        let certificate = coro_analysis::analyze(module, root, &Default::default())?;
        let layout = frame_layout::layout(module, &certificate, &options)?;
        frame_layout::check(module, &certificate, &layout)?;
        let split = coro_split::split(module, &certificate, &layout, &Default::default())?;
        coro_split::check(&certificate, &split)?;
        Ok(split.into_parts())
    }
}

/// Turns `@main` and all that it uses into plain functions over a frame and an arena.
pub fn split(module: &Verified) -> Result<(Verified, Interface), Error> {
    let root = module.func("main").ok_or("there is no `main`")?;
    let lowered = coro_lower::lower(module, root, &mut Stages)?;
    let (split, interface) = Stages.split_child(lowered.module(), lowered.root())?;
    Ok(lowered.finish(split, interface)?)
}

/// Runs a split program to its end, and gives `each` what it prints and what `main` yields.
pub fn interpret(
    (module, interface): &(Verified, Interface),
    args: &[i64],
    each: impl FnMut(i64),
) -> Result<(), Error> {
    let entry = |name| module.func(name).ok_or("the split module lacks an entry");
    let (start, step) = (entry(interface.start())?, entry(interface.step())?);
    let mut interpreter = Interpreter::new(module, Sink(each));

    let (mut frame, mut out) = (vec![0; interface.tile_bytes()], vec![0_u64; interface.out_words()]);
    let (mut arena, mut memory) = (vec![0; ARENA_BYTES], vec![0_i64; MEMORY_WORDS]);
    let (mut func, mut args) = (start, args);
    loop {
        let fixed = [Arg::Ref(Memory::new(&mut frame)), 0_i64.into(), Arg::Ref(Buf::new(&mut out).memory())];
        let own = args.iter().map(|&arg| arg.into()).chain([Buf::new(&mut memory).into()]);
        let all: Vec<_> = fixed.into_iter().chain(own).collect();
        let token = interpreter.call_with_arena(func, &all, Memory::new(&mut arena))?[0].bits();
        if token == 0 {
            return Ok(());
        }
        out[interface.yielded_words()].iter().for_each(|&word| interpreter.host().0(word as i64));
        (func, args) = (step, &[]);
    }
}
