//! The rest of the way: checked machine code, and the runtime as its host.

use coro_split::Split;
use xirc::runtime::{Accessor, Engine, Pool, Session, State};
use xirc::{Options, Pipeline};

use crate::Error;

/// Compiles a generator, runs it to its end, and gives `each` what it yields.
pub fn execute(split: Split, args: &[i64], mut each: impl FnMut(i64)) -> Result<(), Error> {
    let (module, interface) = split.into_parts();
    let engine = Pipeline::new(Options::default()).native(module, interface)?;

    let interface = engine.interface();
    let values = interface.tokens().iter().map(|token| Accessor::export(interface, token.name(), "value"));
    let values: Vec<Accessor<i64>> = values.collect::<Result<_, _>>()?;
    let args: Vec<_> = args.iter().map(|&arg| arg.into()).collect();

    let mut session = Session::new(&engine, &[], ())?;
    let mut pool = Pool::new(interface, 1)?;
    let mut frame = pool.frame(0);
    let mut state = session.start(&mut frame, &args)?;
    while let State::Suspended(number) = state {
        each(frame.get(&values[number as usize - 1]).ok_or("a yield has a value")?);
        state = session.resume(&mut frame)?;
    }
    Ok(())
}
