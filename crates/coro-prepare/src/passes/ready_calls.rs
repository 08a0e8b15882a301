//! Settles which calls are suspension points.
//!
//! Where the certificate says that a call never suspends, though its callee can, the call goes to a plain `fn`
//! copy of the callee, in which each `suspend` traps. Nothing is then live across a suspension there. A callee is
//! copied at most once.

use xir_core::entity::SecondaryMap;
use xir_core::{Func, FuncKind, Module, Op, Term, TrapKind};

use crate::draft::Program;

#[derive(Clone, Copy, Default)]
struct Callee {
    can_suspend: bool,
    /// Its plain copy, once a call needs one.
    copy: Option<Func>,
}

pub(crate) fn run(program: &mut Program<'_>) {
    let Program { drafts, module, segments, prefix, .. } = program;
    let mut callees = SecondaryMap::<Func, Callee>::new();
    let redirect = |callees: &mut SecondaryMap<Func, Callee>, op: &mut Op, module: &mut Module| {
        if let Op::Call(call) = op {
            let reserve = || {
                let mut declaration = module.funcs[call.callee].clone();
                declaration.name = format!("{prefix}ready.{}", declaration.name);
                module.funcs.push(declaration)
            };
            call.callee = *callees[call.callee].copy.get_or_insert_with(reserve);
        }
    };
    for draft in drafts.iter_mut().rev() {
        for block in draft.func.blocks.keys() {
            let callee = draft.site(block).map_or_else(Callee::default, |call| callees[call.callee]);
            let (origin, data) = (&mut draft.origins[block], &mut draft.func.blocks[block]);
            origin.is_point = callee.can_suspend || matches!(data.term, Term::Suspend(_));
            let may_wait = |seg| segments.nodes(seg).iter().any(|&node| segments.certificate.can_wait(node));
            if callee.can_suspend && !origin.seg.is_some_and(may_wait) {
                data.insts
                    .last_mut()
                    .into_iter()
                    .for_each(|call| redirect(&mut callees, &mut call.op, module));
                (origin.calls_coro, origin.is_point) = (false, false);
            }
        }
        callees[draft.id] = Callee { can_suspend: draft.can_suspend(), copy: None };
    }
    // Callers come first, so each copy asks for those of its own callees in time.
    for draft in drafts.iter() {
        let Some(copy) = callees[draft.id].copy else { continue };
        let mut func = draft.func.clone();
        (func.name, func.kind) = (std::mem::take(&mut module.funcs[copy].name), FuncKind::Fn);
        for (block, data) in func.blocks.iter_mut() {
            data.resume = None;
            if matches!(data.term, Term::Suspend(_)) {
                data.term = Term::Trap(TrapKind::Frame, 0);
            }
            if let Some(call) = data.insts.last_mut().filter(|_| draft.origins[block].calls_coro) {
                redirect(&mut callees, &mut call.op, module);
            }
        }
        module.funcs[copy] = func;
    }
}
