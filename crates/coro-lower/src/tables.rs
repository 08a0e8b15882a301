//! Turns calls through tables into direct calls, for the splitter, which must know each suspending callee.
//!
//! A table gets one dispatcher. That switches to the entries which are coros, and reaches the others by one
//! indirect call.

use hashbrown::HashMap;
use xir_core::{Callee, CmpOp, Func, FuncKind, FuncTable, Op, TrapKind, Value};

use crate::code::Code;
use crate::program::Program;

/// Rewrites the calls through tables in the coros of the root's instance.
pub(crate) fn expand_all(program: &mut Program) {
    expand(program, &program.coros_from([program.root]), |_| true);
}

/// Rewrites the calls of `funcs` through the tables for which `wanted` holds, and gives each one's dispatcher.
pub(crate) fn expand(
    program: &mut Program,
    funcs: &[Func],
    wanted: impl Fn(FuncTable) -> bool,
) -> HashMap<FuncTable, Func> {
    let table_of = |op: &Op| match op.as_call()?.callee {
        Callee::Table(table) => Some(table).filter(|&table| wanted(table)),
        Callee::Func(_) => None,
    };
    let mut dispatchers = HashMap::new();
    for &func in funcs {
        Code::new(program, func, xir_core::Block::ENTRY).rewrite(
            |op| table_of(op).is_some(),
            |code, op| {
                let (Some(table), Op::Invoke(invoke)) = (table_of(&op), op) else { return };
                check_index(code, table, invoke.operands[0]);
                let callee = *dispatchers.entry(table).or_insert_with(|| dispatcher(code.program, table));
                code.push(Op::invoke(callee.into(), invoke.operands, invoke.outcome));
            },
        );
    }
    dispatchers
}

/// Traps `bounds` at the current position, which a function that many sites share could not know.
pub(crate) fn check_index(code: &mut Code<'_>, table: FuncTable, index: Value) {
    let count = code.program.module.func_tables[table].entries.len() as u32;
    let outside = code.compare(CmpOp::Uge, index, count);
    code.trap_if(outside, TrapKind::Bounds);
}

fn dispatcher(program: &mut Program, table: FuncTable) -> Func {
    let entries = program.module.func_tables[table].entries.clone();
    let is_coro = |func: &Func| program.module.funcs[*func].kind == FuncKind::Coro;
    let coros: Vec<(u32, Func)> =
        (0..).zip(entries.iter().copied()).filter(|(_, entry)| is_coro(entry)).collect();
    // The coros' places are never reached, so any plain entry may fill them.
    let filler = entries.iter().copied().find(|entry| !is_coro(entry));
    let plain = filler
        .map(|filler| entries.iter().map(|entry| if is_coro(entry) { filler } else { *entry }).collect());
    let name = program.module.func_tables[table].name.clone();
    let indirect = plain.map(|plain| {
        let plain =
            if coros.is_empty() { table } else { program.add_func_table(&format!("{name}.plain"), plain) };
        let mut code = program.add_like(plain.into(), "call", &program.operand_types(table.into()));
        code.tail_call(plain, code.params());
        code.id
    });
    if let (Some(indirect), []) = (indirect, &coros[..]) {
        return indirect;
    }
    let mut code = program.add_like(table.into(), "call", &program.operand_types(table.into()));
    let operands = code.params();
    let default = match indirect {
        Some(indirect) => code.aside("plain", |code| code.tail_call(indirect, operands.clone())),
        None => code.trap_block(TrapKind::Bounds),
    };
    code.switch(operands[0], default, coros, |code, coro| code.tail_call(coro, operands[1..].into()));
    code.id
}
