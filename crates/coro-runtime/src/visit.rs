//! All that happens between two steps of one instance: the watcher, the handlers, and a throw into it.

use std::ops::ControlFlow;

use xir_core::host::{Fault, Host};

use crate::{Frame, Handlers, Port};

/// The watcher that stops at the first suspension.
#[inline(always)]
pub(crate) fn once<H>(_: &mut H, _: &mut Frame<'_>, _: &mut Port<'_>) -> Result<ControlFlow<()>, Fault> {
    Ok(ControlFlow::Break(()))
}

/// Attends to a `frame` that has just suspended, and tells whether to step it again.
#[inline(always)]
pub(crate) fn visit<const HANDLERS: bool, H: Host>(
    handlers: &mut Handlers<'_>,
    host: &mut H,
    mut frame: Frame<'_>,
    mut port: Port<'_>,
    watch: &mut impl FnMut(&mut H, &mut Frame<'_>, &mut Port<'_>) -> Result<ControlFlow<()>, Fault>,
) -> Result<bool, Fault> {
    let mut here = handlers.at(port.token());
    if HANDLERS {
        here.suspended(&mut frame);
    }
    let mut seen = frame.reborrow();
    let (flow, replaced) = (watch(host, &mut seen, &mut port.reborrow()), seen.replaced);
    let go_on = match flow {
        Ok(flow) => flow.is_continue(),
        Err(fault) => {
            throw_in(handlers, host, frame.reborrow(), port.reborrow(), fault)?;
            return Ok(true);
        }
    };
    if HANDLERS {
        here.queued(host, &mut frame)?;
        if go_on && replaced {
            resume_anywhere(handlers, host, frame.reborrow())?;
        } else if go_on {
            here.resumed(host, &mut frame)?;
        }
    }
    Ok(go_on)
}

/// Runs the `resumed` handlers of a frame that the watcher may have overwritten.
#[cold]
#[inline(never)]
fn resume_anywhere(
    handlers: &mut Handlers<'_>,
    host: &mut impl Host,
    mut frame: Frame<'_>,
) -> Result<(), Fault> {
    let token = frame.waiting_at();
    handlers.resumed(host, &mut frame, token)
}

/// The end of [`visit`] when the watcher has given a `fault`.
#[cold]
#[inline(never)]
fn throw_in(
    handlers: &mut Handlers<'_>,
    host: &mut impl Host,
    mut frame: Frame<'_>,
    mut port: Port<'_>,
    fault: Fault,
) -> Result<(), Fault> {
    let Fault::Throw(value) = fault else { return Err(fault) };
    handlers.queued(host, &mut frame, port.token())?;
    port.token = frame.waiting_at();
    resume_anywhere(handlers, host, frame)?;
    port.raise(value)
}
