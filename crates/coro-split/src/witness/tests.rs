//! The check of saves and restores must refuse each fault that is planted in emitted code or in its witness.

use coro_check::{Fault, Origins};
use frame_layout::Storage;
use xir_core::{BinOp, Const, Function, Module, Op, Scalar, UnOp, Value};

use super::*;
use crate::split::split_checked_by;
use crate::{Error, Options};

/// Two numbers, a length and an array wait at a token and then in two calls.
const CALLS: &str = "xir 1
coro @pause(%in: buf<i64>) {
start:
  %own = get i64 %in, 9
  suspend Pause
woken:
  resume Pause
  set i64 %in, 9, %own
  ret
}
coro @main(%in: buf<i64>) -> i64 {
start:
  %a = get i64 %in, 0
  %b = get i64 %in, 1
  %n = len %in
  %array = alloca [64 x i64]
  %i = get i64 %in, 3
  %p = gep %array, %i
  store i64 %p, %b
  suspend First, export a i64 %a
first:
  resume First
  %c = get i64 %in, 2
  call @pause(%in)
  set i64 %in, 0, %a
  call @pause(%in)
  set i64 %in, %b, %n
  %q = gep %array, %c
  %v = load i64 %q
  ret %v
}";

/// Ten numbers of three bits, each found in a step of its own, which are packed.
fn packed() -> String {
    let each = |part: fn(u32) -> String| (0..10).map(part).collect::<String>();
    let finds = each(|k| {
        format!("%x{k} = get i64 %in, 0\n%k{k} = and i64 %x{k}, 7\nsuspend T{k}\nr{k}:\nresume T{k}\n")
    });
    let uses = each(|k| format!("set i64 %in, {k}, %k{k}\n"));
    format!("xir 1\ncoro @main(%in: buf<i64>) {{\nstart:\n{finds}{uses}ret\n}}")
}

/// What a test may change.
struct Subject<'a> {
    source: &'a Module,
    funcs: Vec<(Function, &'a Origins, usize)>,
    routines: Vec<Routine>,
}

impl Subject<'_> {
    /// Offers `change` each instruction, with its function and a way to name values, until it takes one.
    fn change(&mut self, mut change: impl FnMut(&Op, &mut Function, &dyn Fn(Value) -> String) -> Option<Op>) {
        for (func, origins, routine) in &mut self.funcs {
            let source = &self.source.funcs[self.routines[*routine].func];
            let name =
                |value| origins.values[value].map_or_else(String::new, |it| source.show(it).to_string());
            for block in func.blocks.keys() {
                for at in 0..func.blocks[block].insts.len() {
                    if let Some(op) = change(&func.blocks[block].insts[at].op.clone(), func, &name) {
                        func.blocks[block].insts[at].op = op;
                        return;
                    }
                }
            }
        }
        panic!("the code has no such instruction");
    }

    fn home(&mut self, routine: usize, name: &str) -> &mut (Value, Bits) {
        let func = &self.source.funcs[self.routines[routine].func];
        self.routines[routine].homes.iter_mut().find(|home| func.show(home.0).to_string() == name).unwrap()
    }
}

/// An instruction that does nothing.
fn nothing(func: &mut Function) -> Option<Op> {
    Some(Op::Unary { op: UnOp::Copy, dst: func.values.var(Scalar::I8), a: func.values.literal(0i8) })
}

/// Checks that `text` passes in both kinds of storage, and is refused with `fault` once `spoil` has changed it.
#[track_caller]
fn refuses(text: &str, fault: Fault, spoil: impl Fn(&mut Subject<'_>)) {
    let module = Module::parse(text).unwrap();
    let certificate =
        coro_analysis::analyze(&module, module.func("main").unwrap(), &Default::default()).unwrap();
    let layout = frame_layout::layout(&module, &certificate, &Default::default()).unwrap();
    for storage in [Storage::Aos, Storage::Soa { lanes: 3 }] {
        let options = Options { storage, ..Options::default() };
        let outcome = split_checked_by(&module, &certificate, &layout, &options, |witness| {
            assert_eq!(coro_check::check(&witness), Ok(()));
            let funcs =
                witness.code.iter().map(|code| (code.func.clone(), code.origins, code.routine)).collect();
            let mut subject = Subject { source: witness.source, funcs, routines: witness.routines.clone() };
            spoil(&mut subject);
            let code = witness
                .code
                .iter()
                .zip(&subject.funcs)
                .map(|(code, (func, ..))| Code { func, ..code.clone() });
            coro_check::check(&Witness {
                code: code.collect(),
                routines: subject.routines.clone(),
                ..witness.clone()
            })
        });
        assert!(
            matches!(&outcome, Err(Error::Unsound(error)) if error.fault == fault),
            "{:?}",
            outcome.err()
        );
    }
}

#[test]
fn a_dropped_store_is_refused() {
    for dropped in ["%a", "%n", "%own"] {
        refuses(CALLS, Fault::NotSaved, |subject| {
            subject.change(|op, func, name| match *op {
                Op::Store { value, .. } if name(value) == dropped => nothing(func),
                _ => None,
            });
        });
    }
}

#[test]
fn a_dropped_load_is_refused() {
    for dropped in ["%a", "%n", "%own"] {
        refuses(CALLS, Fault::NotRestored, |subject| {
            subject.change(|op, func, name| match *op {
                Op::Unary { op: UnOp::Copy, dst, .. } if name(dst) == dropped => nothing(func),
                _ => None,
            });
        });
    }
}

#[test]
fn two_swapped_slots_are_refused() {
    refuses(CALLS, Fault::Overwritten, |subject| {
        let mut stores = Vec::new();
        subject.change(|op, _, name| match *op {
            Op::Store { ptr, value } if ["%a", "%n"].contains(&&*name(value)) => {
                stores.push((ptr, value));
                (stores.len() == 2).then(|| op.clone())
            }
            _ => None,
        });
        subject.change(|op, _, _| {
            let (ptr, value) = (stores[0].0, stores[1].1);
            (*op == Op::Store { ptr, value: stores[0].1 }).then_some(Op::Store { ptr, value })
        });
        subject.change(|op, _, _| {
            let (ptr, value) = (stores[1].0, stores[0].1);
            (*op == Op::Store { ptr, value: stores[1].1 }).then_some(Op::Store { ptr, value })
        });
    });
    refuses(CALLS, Fault::WrongSource, |subject| {
        let (b, n) = (subject.home(0, "%b").1.clone(), subject.home(0, "%n").1.clone());
        (subject.home(0, "%b").1, subject.home(0, "%n").1) = (n, b);
    });
}

#[test]
fn a_width_one_bit_too_small_is_refused() {
    // The code and the witness agree on two bits for every number, so only the proof of the width can fail.
    refuses(&packed(), Fault::TooNarrow, |subject| {
        for (func, origins, _) in &mut subject.funcs {
            let narrow = func.values.literal(3i8);
            for inst in func.blocks.values_mut().flat_map(|block| &mut block.insts) {
                if let Op::Binary { op: BinOp::And, dst, b, .. } = &mut inst.op
                    && origins.values[*dst].is_none()
                    && func.values.constant(*b) == Some(7i8.into())
                {
                    *b = narrow;
                }
            }
        }
        let routine = &mut subject.routines[0];
        for (value, home) in routine.homes.iter_mut().filter(|home| home.1.len() == 3) {
            (routine.widths[*value], home.end) = (2, home.end - 1);
        }
    });
}

#[test]
fn a_lost_neighbouring_bit_is_refused() {
    refuses(&packed(), Fault::Overwritten, |subject| {
        for (func, ..) in &mut subject.funcs {
            let merged: Vec<Value> = func
                .ops()
                .filter_map(|op| if let Op::Binary { op: BinOp::Or, a, .. } = *op { Some(a) } else { None })
                .collect();
            let loaded: Vec<Value> =
                func.ops().filter(|op| matches!(op, Op::Load { .. })).map(|op| op.defs()[0]).collect();
            for inst in func.blocks.values_mut().flat_map(|block| &mut block.insts) {
                if let Op::Binary { op: BinOp::And, dst, a, b } = &mut inst.op
                    && merged.contains(dst)
                    && loaded.contains(a)
                    && let Some(kept) = func.values.constant(*b).map(Const::bits)
                {
                    *b = func.values.literal((kept & (kept - 1)) as i8);
                }
            }
        }
    });
}

#[test]
fn a_wrong_selector_is_refused() {
    refuses(CALLS, Fault::Overwritten, |subject| {
        // Each call's way to wait passes its number to the block that stores it.
        for (func, ..) in subject.funcs.iter_mut().filter(|it| it.2 == 0) {
            let (first, second) = (func.values.literal(0i32), Const::from(1i32));
            let edges = func.blocks.values_mut().flat_map(|block| block.term.edges_mut());
            let args = edges.flat_map(|edge| edge.args.iter_mut().skip(1));
            args.filter(|arg| func.values.constant(**arg) == Some(second)).for_each(|arg| *arg = first);
        }
    });
}

#[test]
fn a_length_that_is_computed_again_is_refused() {
    refuses(CALLS, Fault::WrongSource, |subject| {
        subject.change(|op, func, name| match *op {
            Op::Unary { op: UnOp::Copy, dst, .. } if name(dst) == "%n" => {
                Some(Op::Len { dst, buf: func.params.iter().copied().find(|&param| name(param) == "%in")? })
            }
            _ => None,
        });
    });
}

/// Moves the home of the `i64` called `name`, and every access to it, to the byte `to`.
fn relocate(subject: &mut Subject<'_>, routine: usize, name: &str, to: u32) {
    let home = subject.home(routine, name);
    let from = std::mem::replace(&mut home.1, to * 8..to * 8 + 64).start / 8;
    for (func, ..) in subject.funcs.iter_mut().filter(|it| it.2 == routine) {
        let tile = func.params[0];
        for inst in func.blocks.values_mut().flat_map(|block| &mut block.insts) {
            if let Op::View { offset, dst, base } = &mut inst.op
                && *base == tile
            {
                let lanes = if func.values.ty(*dst).pointee() == Some(Scalar::I64.into()) { 1 } else { 3 };
                *offset = if *offset == from * lanes { to * lanes } else { *offset };
            }
        }
    }
}

#[test]
fn a_slot_that_a_callee_shares_with_its_caller_is_refused() {
    refuses(CALLS, Fault::Overwritten, |subject| {
        let taken = subject.home(0, "%n").1.start / 8;
        relocate(subject, 1, "%own", taken);
    });
}

#[test]
fn an_export_that_the_host_would_not_find_is_refused() {
    refuses(CALLS, Fault::WrongField, |subject| {
        let free = subject.home(1, "%own").1.start / 8;
        relocate(subject, 0, "%a", free);
    });
}
