//! What a routine can reach when it is called with some literals.
//!
//! A flag often selects which of a callee's suspensions a call can wait at. The caller may then use the room of
//! the others.

use xir_core::cfg::Cfg;
use xir_core::entity::{PrimaryMap, SecondaryMap};
use xir_core::{Block, Const, Op, Term, Value};

use crate::liveness::is_pure;
use crate::routine::{PointId, Routine, RoutineId};
use crate::set::Set;

/// No more lists of literals than this are tried on one routine.
const TRIES: usize = 16;

xir_core::id! {
    /// A case of one routine.
    pub(crate) CaseId, "case"
}

/// The calls of a routine that agree in some arguments.
#[derive(Debug)]
pub(crate) struct Case {
    /// Those arguments, each with its position.
    pub(crate) args: Vec<(usize, Const)>,
    /// The blocks that such a call can run.
    pub(crate) blocks: Set,
}

/// The cases of one routine, and those of its calls.
#[derive(Debug, Default)]
pub(crate) struct Cases {
    pub(crate) own: PrimaryMap<CaseId, Case>,
    pub(crate) of_site: SecondaryMap<PointId, Option<CaseId>>,
}

pub(crate) fn find(routines: &PrimaryMap<RoutineId, Routine>) -> PrimaryMap<RoutineId, Cases> {
    let mut all: PrimaryMap<RoutineId, Cases> = routines.values().map(|_| Cases::default()).collect();
    let (mut steering, mut tried) = (SecondaryMap::new(), SecondaryMap::<_, Vec<(Vec<_>, _)>>::new());
    for (id, routine) in routines.iter() {
        for (point, (callee, call)) in
            routine.points.iter().filter_map(|(at, &block)| Some((at, routine.site(block)?)))
        {
            let params: &Vec<_> =
                Option::get_or_insert_with(&mut steering[callee], || steering_params(&routines[callee]));
            let literal = |&at: &usize| Some((at, routine.func.values.constant(call.args[at])?));
            let args: Vec<_> = params.iter().filter_map(literal).collect();
            let tried = &mut tried[callee];
            if !args.is_empty() && tried.len() < TRIES && tried.iter().all(|old| old.0 != args) {
                let case = Case { blocks: reach(&routines[callee], &args), args: args.clone() };
                let gains =
                    routines[callee].points.values().any(|block| !case.blocks.contains(block.as_u32()));
                tried.push((args.clone(), gains.then(|| all[callee].own.push(case))));
            }
            all[id].of_site[point] = tried.iter().find(|old| old.0 == args).and_then(|old| old.1);
        }
    }
    all
}

/// The positions of the parameters that branches are computed from.
fn steering_params(routine: &Routine) -> Vec<usize> {
    let mut steers = SecondaryMap::<Value, bool>::new();
    for data in Cfg::of(&routine.func).rpo().iter().rev().map(|&block| &routine.func.blocks[block]) {
        if matches!(data.term, Term::Br(..) | Term::Switch(_)) {
            data.term.each_operand(|value| steers[value] = true);
        }
        for op in data.insts.iter().rev().map(|inst| &inst.op) {
            if is_pure(op) && steers[op.defs()[0]] {
                op.each_use(|value| steers[value] = true);
            }
        }
    }
    (0..routine.func.params.len()).filter(|&at| steers[routine.func.params[at]]).collect()
}

fn reach(routine: &Routine, args: &[(usize, Const)]) -> Set {
    let (mut known, mut blocks, mut pending) =
        (Literals::new(routine, args), Set::default(), vec![Block::ENTRY]);
    while let Some(block) = pending.pop() {
        if blocks.insert(block.as_u32()) {
            pending.extend(known.run(block));
        }
    }
    blocks
}

/// The integers and Booleans that follow from some arguments alone, whatever the path.
pub(crate) struct Literals<'a> {
    routine: &'a Routine,
    known: SecondaryMap<Value, Option<Const>>,
}

impl<'a> Literals<'a> {
    pub(crate) fn new(routine: &'a Routine, args: &[(usize, Const)]) -> Self {
        let mut known = SecondaryMap::new();
        args.iter().for_each(|&(at, literal)| known[routine.func.params[at]] = Some(literal));
        Self { routine, known }
    }

    /// Learns from `block`, which should come after those that dominate it, and gives where it can lead.
    pub(crate) fn run(&mut self, block: Block) -> impl Iterator<Item = Block> + use<'a> {
        let data = &self.routine.func.blocks[block];
        for inst in &data.insts {
            if let &[dst] = inst.op.defs() {
                self.known[dst] = self.fold(dst, &inst.op);
            }
        }
        let arm = match &data.term {
            &Term::Br(cond, _) => self.get(cond).map(|cond| usize::from(cond.bits() == 0)),
            Term::Switch(switch) => self.get(switch.value).map(|selector| switch.arm(selector.bits())),
            _ => None,
        };
        arm.map_or(data.term.edges(), |arm| &data.term.edges()[arm..=arm]).iter().map(|edge| edge.to)
    }

    fn get(&self, value: Value) -> Option<Const> {
        self.known[value].or(self.routine.func.values.constant(value)).filter(|known| !known.ty().is_float())
    }

    fn fold(&self, dst: Value, op: &Op) -> Option<Const> {
        let ty = self.routine.func.values.scalar(dst)?;
        let bits = match *op {
            Op::Unary { op, a, .. } => op.eval(ty, self.get(a)?.bits()),
            Op::Binary { op, a, b, .. } => op.eval(ty, self.get(a)?.bits(), self.get(b)?.bits()).ok()?,
            Op::Compare { op, a, b, .. } => {
                op.eval(self.get(a)?.ty(), self.get(a)?.bits(), self.get(b)?.bits()).into()
            }
            Op::Cast { op, a, .. } => op.eval(self.get(a)?.ty(), ty, self.get(a)?.bits()),
            Op::Select { cond, a, b, .. } => {
                self.get(if self.get(cond)?.bits() != 0 { a } else { b })?.bits()
            }
            _ => return None,
        };
        Some(Const::new(ty, bits))
    }
}
