//! Running the module as written.

use xir_core::host::{Arg, Buf, Fault};
use xir_core::{Const, Func, Verified};
use xir_interp::{Event, Interpreter};

use super::host::Printer;
use super::shared::Shared;
use super::{Ending, Outcome};

/// Runs the one instance of `root`, or each of `--instances` in turn.
pub(super) fn run(
    shared: &Shared<'_, '_>,
    module: &Verified,
    root: Func,
    scalars: &[Const],
    buffers: &[Buf<'_>],
) -> Outcome {
    let (mut scalars, mut buffers) = (scalars.iter(), buffers.iter());
    let arg = |ty: xir_core::Type| match ty.scalar() {
        Some(_) => scalars.next().map(|&value| Arg::Scalar(value)),
        None => buffers.next().map(|&buf| Arg::Buf(buf)),
    };
    let mut args: Vec<_> = module.funcs[root].param_types().filter_map(arg).collect();
    let mut interpreter = Interpreter::new(module, Printer::new(shared, &module.funcs[root].takes));
    let mut suspensions = 0;
    let mut run = |args: &[Arg<'_>]| -> Result<Ending, Fault> {
        interpreter.host().cursors.current.rewind();
        let (mut instance, earlier) = (interpreter.start(root, args)?, suspensions);
        loop {
            match interpreter.step(&mut instance)? {
                Event::Suspended { token, .. } => {
                    suspensions += 1;
                    if shared.suspension(
                        suspensions,
                        &module.tokens[token],
                        instance.exports(),
                        instance.yielded(),
                    )? {
                        interpreter.queue(&mut instance)?;
                        return Ok(Ending::Stopped(None));
                    }
                    if let Some(value) = shared.thrown(suspensions - earlier) {
                        instance.throw(value)?;
                    } else if instance.yielded().is_some()
                        && let Some(values) = interpreter.host().next_sent()?
                    {
                        instance.send(values)?;
                    }
                }
                Event::Returned => return Ok(Ending::Returned(instance.results().to_vec())),
                _ => {}
            }
        }
    };
    let ending = match shared.args.instances {
        None => run(&args).unwrap_or_else(|fault| Ending::Faulted(None, fault)),
        Some(count) => Ending::of_batch((0..count).find_map(|instance| {
            args[0] = Const::new(args[0].scalar()?.ty(), instance.into()).into();
            run(&args).err().map(|fault| (instance, fault))
        })),
    };
    Outcome { suspensions, ending }
}
