//! How control comes back to an instruction that handed it over: by a return, a yield, a resumption or a throw.

use std::iter::{once, repeat};

use xir_core::Op;
use xir_core::host::Fault;

use crate::instance::Instance;
use crate::stack::Activation;

impl<'a> Instance<'a> {
    /// The innermost call, and the instruction that it has begun and not completed.
    fn pending(&self) -> Option<(Activation<'a>, &'a Op)> {
        let call = *self.stack.calls.last()?;
        Some((call, &call.data().insts[call.next.checked_sub(1)?].op))
    }

    /// Gives the pending instruction its own results, and says to its `try` that nothing was thrown.
    pub(crate) fn complete(&mut self, results: &[u64]) {
        let Some((call, op)) = self.pending() else { return };
        let caught = if op.caught().is_some() { &[0, 0][..] } else { &[] };
        op.defs()
            .iter()
            .zip(caught.iter().chain(results))
            .for_each(|(&dst, &word)| self.set(&call, dst, word));
    }

    /// Ends the innermost call. If that finishes a child, its parent goes on.
    pub(crate) fn pop_call(&mut self) {
        let Some(call) = self.stack.calls.pop() else { return };
        self.children.end_slots(&mut self.stack, call.slots..);
        if self.stack.calls.is_empty() {
            self.children.leave(&mut self.stack);
        }
    }

    /// Returns `results` from the innermost call, to its caller or to the `step` of its instance.
    pub(crate) fn return_with(&mut self, results: &mut Vec<u64>) {
        if let [first] = self.stack.calls[..] {
            results.splice(..0, vec![0; 1 + first.func.yields.len()]);
        }
        self.pop_call();
        self.complete(results);
    }

    /// Gives `values` to the `step` of the running child.
    pub(crate) fn yield_to_parent(&mut self, values: &mut Vec<u64>) {
        values.insert(0, true.into());
        values.extend(self.stack.calls[0].func.results.iter().map(|_| 0));
        self.stack.owner = self.stack.calls.last().and_then(|call| call.data().term.token());
        self.children.leave(&mut self.stack);
        self.complete(values);
    }

    /// Enters the `resume` of the suspension that the current stack waits at, with the values `sent` or by throwing.
    pub(crate) fn resume(&mut self, sent: &[u64], thrown: Option<i64>) -> Result<(), Fault> {
        if let Some(call) = self.stack.calls.last_mut() {
            let term = &call.data().term;
            (self.stack.owner, call.block) = (term.token(), term.edges()[0].to);
            call.next = call.data().received().is_some().into();
        }
        match thrown {
            Some(thrown) => self.unwind(thrown),
            None => {
                self.complete(sent);
                Ok(())
            }
        }
    }

    /// Ends calls until the pending instruction of one has a `try`, and gives that `thrown`.
    pub(crate) fn unwind(&mut self, thrown: i64) -> Result<(), Fault> {
        while !self.stack.calls.is_empty() {
            if let Some((call, op)) = self.pending().filter(|(_, op)| op.caught().is_some()) {
                let words = once(true.into()).chain(once(thrown as u64)).chain(repeat(0));
                op.defs().iter().zip(words).for_each(|(&dst, word)| self.set(&call, dst, word));
                return Ok(());
            }
            self.pop_call();
        }
        Err(Fault::Throw(thrown))
    }
}
