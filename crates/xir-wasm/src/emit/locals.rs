//! A function's locals, as the builder's variables. An `exnref` may take several.

use std::ops::Range;

use wasmparser::FunctionBody;
use xir_core::Scalar;
use xir_core::build::{Operand, Var};

use super::body::{Body, Slot};
use crate::error::Result;
use crate::graph::Node;
use crate::names::spell;
use crate::read::Wasm;

/// A function may declare many thousands in a few bytes, so a variable is made only when it is first used.
pub(super) struct Locals<'a> {
    /// The scalars of each run of locals, with the index after that run.
    runs: Vec<(u32, &'a [Scalar])>,
    /// Each local's place in `vars`, or an empty range.
    places: Vec<Range<u32>>,
    vars: Vec<Var>,
    /// No entry of the operand stack below this is a [`Slot::Local`].
    settled: usize,
}

impl<'a> Locals<'a> {
    pub(super) fn new(
        wasm: &'a Wasm<'a>,
        function: u32,
        code: &FunctionBody<'_>,
    ) -> wasmparser::Result<Self> {
        let params = wasm.signature(function).declared.params().iter().map(|&ty| Ok((1, ty)));
        let (mut runs, mut end) = (Vec::new(), 0);
        for run in params.chain(code.get_locals_reader()?) {
            let (count, ty) = run?;
            end += count;
            runs.push((end, wasm.types.scalars(ty)));
        }
        Ok(Self { runs, places: Vec::new(), vars: Vec::new(), settled: 0 })
    }
}

impl Body<'_> {
    /// The places of the variables of the local `index`.
    fn local(&mut self, index: u32) -> Result<Range<usize>> {
        let Locals { runs, places, vars, .. } = &mut self.locals;
        if places.len() <= index as usize {
            places.resize(index as usize + 1, 0..0);
        }
        let place = &mut places[index as usize];
        if place.end != 0 {
            return Ok(place.start as usize..place.end as usize);
        }
        let start = vars.len();
        vars.extend(runs[runs.partition_point(|&(end, _)| end <= index)].1.iter().map(|&ty| self.b.var(ty)));
        *place = start as u32..vars.len() as u32;
        let made = start..vars.len();
        made.clone().try_for_each(|at| self.name_local(self.locals.vars[at], index)).map(|()| made)
    }

    /// Names matter where they explain a frame.
    fn name_local(&mut self, value: impl Into<Operand>, index: u32) -> Result {
        if self.cx.graph.effects[Node::from_u32(self.function)].suspends {
            let given = self.cx.wasm.local_names.get(&(self.function, index));
            self.b.name(value, &given.map_or_else(|| format!("local{index}"), |name| spell(name)))?;
        }
        Ok(())
    }

    pub(super) fn local_get(&mut self, index: u32) -> Result {
        let places = self.local(index)?;
        self.locals.settled = self.locals.settled.min(self.stack.len());
        self.stack.extend(self.locals.vars[places].iter().map(|&var| Slot::Local(var)));
        Ok(())
    }

    /// Copies the locals that wait on the operand stack. That must come before any local is set, and before a
    /// construct opens, in which one might be set on only some paths.
    pub(super) fn settle(&mut self) -> Result {
        let settled = std::mem::replace(&mut self.locals.settled, usize::MAX);
        for slot in self.stack.iter_mut().skip(settled) {
            if let Slot::Local(var) = *slot {
                *slot = Slot::Value(self.b.read(var)?);
            }
        }
        Ok(())
    }

    /// Gives the local the value on top of the stack, and tells how many entries that is.
    pub(super) fn local_tee(&mut self, index: u32) -> Result<usize> {
        self.settle()?;
        let places = self.local(index)?;
        for (at, entry) in places.clone().zip(self.stack.len() - places.len()..) {
            if let Slot::Value(value) = self.stack[entry] {
                self.name_local(value, index)?;
            }
            let value = self.operand(self.stack[entry])?;
            self.b.write(self.locals.vars[at], value)?;
            self.extended.retain(|known| known.0 != Slot::Local(self.locals.vars[at]));
        }
        Ok(places.len())
    }

    pub(super) fn local_set(&mut self, index: u32) -> Result {
        self.local_tee(index).map(|count| self.discard(count))
    }
}
