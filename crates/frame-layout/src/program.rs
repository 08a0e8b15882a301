//! The routines of one root, with what is live where they wait.

use coro_analysis::{Certificate, Exit};
use rayon::prelude::*;
use xir_core::entity::{EntityRef, PrimaryMap};
use xir_core::{Func, FuncKind, Token, Value, Verified};

use crate::Error;
use crate::cases::{self, Cases};
use crate::code::{Code, Numbers};
use crate::effects::Effects;
use crate::flow::{self, Body};
use crate::routine::{Externs, PointId, Routine, RoutineId, Unused};
use crate::wait::Waits;

/// Everything about a root that does not depend on where things lie in the frame.
#[derive(Debug)]
pub struct Program {
    /// The source.
    pub module: Verified,
    /// The root.
    pub root: Func,
    /// The owners' numbers.
    pub numbers: Numbers,
    /// The routines. There are none if the root is a plain function.
    pub routines: PrimaryMap<RoutineId, Routine>,
    /// What is live in each.
    pub waits: PrimaryMap<RoutineId, Waits>,
    pub(crate) cases: PrimaryMap<RoutineId, Cases>,
    pub(crate) externs: Externs,
    effects: Effects,
}

impl Program {
    pub(crate) fn new(module: &Verified, certificate: &Certificate) -> Result<Self, Error> {
        let mut program = Self {
            module: module.clone(),
            root: certificate.root(),
            numbers: Numbers::new(certificate),
            routines: PrimaryMap::new(),
            waits: PrimaryMap::new(),
            cases: PrimaryMap::new(),
            externs: Externs::default(),
            effects: Effects::default(),
        };
        if module.funcs[program.root].kind == FuncKind::Coro {
            program.build(&Code::new(module, certificate))?;
        }
        Ok(program)
    }

    fn build(&mut self, code: &Code<'_>) -> Result<(), Error> {
        (self.effects, self.externs) = (Effects::new(code), Externs::new(code));
        let mut can_wait = vec![false; code.routines.len()];
        for (id, funcs) in code.routines.iter().rev() {
            let waits = |seg| {
                matches!(code.exit(seg), Exit::Suspend(_))
                    || code.callee(seg).is_some_and(|callee| can_wait[code.routine_of(callee).index()])
            };
            can_wait[id.index()] = funcs.iter().flat_map(|&func| code.segs(func)).any(waits);
        }
        let unused = Unused::new(code);
        let build = |id| {
            let routine = Routine::new(code, &self.effects, &self.externs, &unused, &can_wait, id)?;
            if routine.points.is_empty() {
                return Ok((routine, Waits::default()));
            }
            let (flow, follows) = flow::certified(code, id, &routine);
            let body = Body { routine: &routine, effects: &self.effects, shapes: &code.module.shapes };
            let waits = Waits::new(body, flow, &follows);
            Ok((routine, waits))
        };
        let built = (0..code.routines.len()).into_par_iter().map(|id| build(RoutineId::new(id)));
        let (routines, waits): (Vec<_>, Vec<_>) =
            built.collect::<Result<Vec<_>, Error>>()?.into_iter().unzip();
        (self.routines, self.waits) = (routines.into(), waits.into());
        let unwinders = code.unwinders();
        for &func in code.certificate.coros() {
            for (after, admitted) in code.strict_returns(func, &unwinders) {
                let routine = &mut self.routines[code.routine_of(code.segments[after].func)];
                routine.info[code.block(after)].admits = Some(admitted);
            }
        }
        self.cases = cases::find(&self.routines);
        self.find_given();
        let pairs = self.waits.values_mut().into_slice().par_iter_mut().zip(self.routines.as_values_slice());
        pairs.for_each(|(waits, routine)| waits.spare(routine));
        Ok(())
    }

    /// A parameter that would wait, or whose cheap result would, is given again if at every call its argument
    /// waits anyway.
    fn find_given(&mut self) {
        for (id, routine) in self.routines.iter().skip(1) {
            let waits = &mut self.waits[id];
            waits.given = routine.func.params.iter().map(|&param| routine.item_of(param)).collect();
            let mut useful = waits.ever_stored();
            waits.recipes.add_sources(routine, &mut useful, &waits.given);
            waits.given.intersect(&useful);
        }
        for (id, routine) in self.routines.iter() {
            for (point, &block) in routine.points.iter() {
                let Some((callee, call)) = routine.site(block) else { continue };
                for (&arg, &param) in call.args.iter().zip(&self.routines[callee].func.params) {
                    let mut at_hand = true;
                    routine
                        .each_need(arg, |item| at_hand &= self.waits[id].points[point].live.contains(item));
                    if !at_hand {
                        self.waits[callee].given.remove(self.routines[callee].item_of(param));
                    }
                }
            }
        }
    }

    /// Whether the caller passes `param` of routine `id` again when that continues.
    pub fn is_passed_again(&self, id: RoutineId, param: Value) -> bool {
        let routine = &self.routines[id];
        routine.func.values.scalar(param).is_none() || self.waits[id].given.contains(routine.item_of(param))
    }

    /// The points that are suspensions, in the order of their tokens' numbers.
    pub(crate) fn suspensions(&self) -> Vec<(RoutineId, PointId)> {
        let mut all = Vec::new();
        for (id, routine) in self.routines.iter() {
            all.extend(
                routine.points.keys().filter_map(|point| Some((routine.suspend(point)?.token, id, point))),
            );
        }
        all.sort_unstable_by_key(|&(token, ..)| self.numbers.token(token));
        all.into_iter().map(|(_, id, point)| (id, point)).collect()
    }

    /// The token of each `boundary` Extension.
    pub fn boundary_tokens(&self) -> impl Iterator<Item = Token> {
        self.externs.list.iter().map(|boundary| boundary.token)
    }

    /// Routine `id`, ready to be read.
    pub fn body(&self, id: RoutineId) -> Body<'_> {
        Body { routine: &self.routines[id], effects: &self.effects, shapes: &self.module.shapes }
    }
}
