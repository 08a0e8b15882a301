//! The function that resumes a chain, record by record.
//!
//! It returns true when the chain suspends again. It returns false when the chain has ended, with the outcome in the
//! mailbox, or starts with a record that only its caller can resume.

use hashbrown::HashMap;
use xir_core::Scalar::{Bool, I32, I64};
use xir_core::{Block, Callee, CmpOp, Edge, Func, Table, TrapKind, Type, Value};

use super::driver::{Entry, HANDLES_THROWS, Sites, TAKES_REF, has_flag, is_unwinding, remove_first, site_of};
use super::{Context, RECORD_HEADER, takes_ref};
use crate::arena::{Arena, CHAIN, RESUMING, SizeClass, THREW, THROWN};
use crate::buffers::{Buffers, Role};
use crate::code::Code;
use crate::program::Program;

/// Functions that one call can enter: a copy, or the shared functions of one signature, through a table.
struct Group {
    /// Each with its buffers bound.
    funcs: Vec<Func>,
    /// The places of the tags among their parameters.
    tags: Vec<usize>,
    /// The size of a copy's record.
    in_place: Option<SizeClass>,
}

struct Resumer<'a> {
    cx: &'a Context<'a>,
    buffers: &'a Buffers,
    /// The chain's first record, and its site.
    record: Value,
    site: Value,
    /// The place of each site's function within its group.
    indices: Table,
    next: Block,
    suspended: Block,
}

pub(super) fn define(program: &mut Program, sites: &Sites, buffers: &mut Buffers, cx: &Context<'_>) {
    let (groups, rows) = groups(program, sites, buffers, cx);
    let numbers = program.add_table("activation.groups", rows.iter().map(|row| row.0));
    let indices = program.add_table("activation.indices", rows.iter().map(|row| row.1));
    let mut code = program.redefine(cx.driver.resume);
    let [ended, suspended] = [false, true].map(|suspended| {
        code.aside("done", |code| {
            if suspended {
                cx.driver.end_unwinding(code);
            }
            let result = code.typed(Bool, suspended);
            code.ret([result]);
        })
    });
    let next = code.new_block("next");
    code.enter(next);
    let record = code.read(CHAIN);
    let is_empty = code.compare(CmpOp::Eq, record, 0);
    code.exit_if(is_empty, ended);
    let site = site_of(&mut code, record);
    if cx.driver.any_takes_ref {
        let entry = sites.entry(&mut code, site);
        let takes_ref = has_flag(&mut code, entry, TAKES_REF);
        code.exit_if(takes_ref, ended);
    }
    if cx.throws.any {
        let enter = code.new_block("enter");
        let throwing = code.aside("throwing", |code| {
            let entry = sites.entry(code, site);
            let handles = has_flag(code, entry, HANDLES_THROWS);
            code.exit_if(handles, enter);
            code.call(cx.driver.pop, Vec::new());
            code.jump(next);
        });
        let threw = code.read(THREW);
        code.br(threw, throwing, enter);
        code.block = enter;
    }
    let resumer = Resumer { cx, buffers, record, site, indices, next, suspended };
    if let [only] = &groups[..] {
        let is_taken = code.compare(CmpOp::Eq, site, 0);
        code.trap_if(is_taken, TrapKind::Frame);
        return resumer.enter(&mut code, only);
    }
    let (group, invalid) = (code.lookup(numbers, site), code.trap_block(TrapKind::Frame));
    code.switch(group, invalid, (1..).zip(&groups), |code, group| resumer.enter(code, group));
}

/// The groups, and for each site from 0 the number of its group, from 1, and its function's place there.
fn groups(
    program: &mut Program,
    sites: &Sites,
    buffers: &mut Buffers,
    cx: &Context<'_>,
) -> (Vec<Group>, Vec<(u32, u32)>) {
    let (mut groups, mut rows, mut by_signature) = (Vec::<Group>::new(), vec![(0, 0)], HashMap::new());
    for own in cx.driver.sites.chunk_by(|a, b| a.activation.func == b.activation.func) {
        let func = own[0].activation.func;
        let row = match own[0].entry {
            _ if takes_ref(&program.module.funcs[func]) => (0, 0),
            Entry::Copy(copy) => {
                let in_place = Some(sites.classes[&Arena::rounded(own[0].bytes)].1);
                groups.push(Group { funcs: vec![copy], tags: Vec::new(), in_place });
                (groups.len(), 0)
            }
            Entry::Shared => {
                let (bound, chosen) = (buffers.bind(program, func), buffers.tags(func).count());
                let tags: Vec<usize> = buffers.tags(func).map(|tag| tag - chosen).collect();
                let data = &program.module.funcs[bound];
                let params: Vec<(Type, Role)> =
                    data.param_types().enumerate().map(|(at, ty)| (ty, buffers.role(bound, at))).collect();
                let group =
                    *by_signature.entry((params, data.results.clone(), tags.clone())).or_insert_with(|| {
                        groups.push(Group { funcs: Vec::new(), tags, in_place: None });
                        groups.len() - 1
                    });
                groups[group].funcs.push(bound);
                (group + 1, groups[group].funcs.len() - 1)
            }
        };
        rows.extend(own.iter().map(|_| (row.0 as u32, row.1 as u32)));
    }
    (groups, rows)
}

impl Resumer<'_> {
    /// Calls the function of the chain's first record, and leaves its outcome for the next.
    fn enter(&self, code: &mut Code<'_>, group: &Group) {
        let in_place = group.in_place.map(|class| (class, code.block_at(self.record, class.shape)));
        if in_place.is_none() {
            code.call(self.cx.driver.pop, Vec::new());
            code.write(RESUMING, true);
        }
        let (callee, operands) = self.operands(code, group, in_place.map(|it| it.1));
        let ([threw, thrown], results) = code.try_call(callee, operands);
        let finish = |code: &mut Code<'_>, threw: bool| {
            if let Some((class, record)) = in_place {
                remove_first(code, class, self.record, record);
            }
            if self.cx.throws.any {
                code.write(THREW, threw);
            }
            code.jump(self.next);
        };
        let mut unwound = Edge::from(self.suspended);
        if self.cx.throws.any {
            let (block, value) = code.block_with("unwound", &[I64]);
            code.within(block, |code| {
                let suspending = is_unwinding(code);
                code.exit_if(suspending, self.suspended);
                code.write(THROWN, value[0]);
                finish(code, true);
            });
            unwound = Edge::new(block, [thrown]);
        }
        code.exit_if(threw, unwound);
        self.cx.mailbox.put(code, &results);
        finish(code, false);
    }

    /// Whom to call, and with what: its buffers, tags and `record`, and zeros for what it restores.
    fn operands(&self, code: &mut Code<'_>, group: &Group, record: Option<Value>) -> (Callee, Vec<Value>) {
        let (model, remembered) = (group.funcs[0], code.params());
        let (mut callee, mut operands) = (model.into(), Vec::new());
        if group.funcs.len() > 1 {
            callee = code.program.add_func_table("activation.group", group.funcs.clone()).into();
            let index = code.lookup(self.indices, self.site);
            operands.push(code.widen(index));
        }
        for (at, ty) in code.program.operand_types(model.into()).into_iter().enumerate() {
            operands.extend(match (ty, group.tags.iter().position(|&tag| tag == at)) {
                (_, Some(tag)) => {
                    let ptr = self.cx.driver.staged(code, RECORD_HEADER + 4 * tag as u32, I32.into());
                    Some(code.load(ptr))
                }
                (Type::Scalar(ty), _) => Some(code.typed(ty, 0)),
                (Type::Ref(_), _) => record,
                _ => self.buffers.pick(model, at, &remembered),
            });
        }
        (callee, operands)
    }
}
