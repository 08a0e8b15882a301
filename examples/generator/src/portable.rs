//! The stages that know no target, and a host for their result. The interpreter stands where a compiler with
//! its own back end would put that.

use coro_split::Split;
use xir_core::Verified;
use xir_core::host::{Arg, Buf, Memory};
use xir_interp::Interpreter;

use crate::Error;

/// Turns `@main` into plain functions over a frame.
pub fn split(module: &Verified) -> Result<Split, Error> {
    let root = module.func("main").ok_or("there is no @main")?;
    let certificate = coro_analysis::analyze(module, root, &Default::default())?;
    let layout = frame_layout::layout(module, &certificate, &Default::default())?;
    frame_layout::check(module, &certificate, &layout)?;
    let split = coro_split::split(module, &certificate, &layout, &Default::default())?;
    coro_split::check(&certificate, &split)?;
    Ok(split)
}

/// Runs a generator to its end, and gives `each` what it yields.
pub fn interpret(split: &Split, args: &[i64], mut each: impl FnMut(i64)) -> Result<(), Error> {
    let (module, interface) = (split.module(), split.interface());
    let entry = |name| module.func(name).ok_or("the split module lacks an entry");
    let (start, step) = (entry(interface.start())?, entry(interface.step())?);
    let mut interpreter = Interpreter::new(module, ());

    let (mut frame, mut out) = (vec![0; interface.tile_bytes()], vec![0_u64; interface.out_words()]);
    let (mut func, mut args) = (start, args);
    loop {
        let fixed = [Arg::Ref(Memory::new(&mut frame)), 0_i64.into(), Arg::Ref(Buf::new(&mut out).memory())];
        let all: Vec<_> = fixed.into_iter().chain(args.iter().map(|&arg| arg.into())).collect();
        let number = interpreter.call(func, &all)?[0].bits() as u32;
        let Some(token) = interface.token(number) else { return Ok(()) };
        each(token.export("value").ok_or("a yield has a value")?.read(&frame, 0).bits() as i64);
        (func, args) = (step, &[]);
    }
}
