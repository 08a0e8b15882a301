//! The plain functions that keep the chain of records and resume it.
//!
//! A function writes and reads its record in the *stage*, at literal offsets of the arena. That keeps the code at each
//! site short. `push` copies the stage to a block of the right size, and `pop` copies one back.

use std::collections::BTreeMap;

use hashbrown::HashMap;
use xir_core::Scalar::{Bool, I32, I64};
use xir_core::{BinOp, Block, Callee, CmpOp, Edge, Func, FuncKind, Op, Shape, Table, TrapKind, Type, Value};

use super::mailbox::Mailbox;
use super::{RECORD_HEADER, SITE, SiteInfo, takes_ref};
use crate::Error;
use crate::arena::{Arena, CHAIN, LINK, PENDING, RESUMING, SizeClass, TAIL, THREW, THROWN};
use crate::buffers::{Buffers, Role};
use crate::children::handles::Chains;
use crate::code::Code;
use crate::program::Program;

pub(super) struct Driver {
    stage: u32,
    /// `fn(thrown) -> thrown`: adds the staged record to the chain, if a suspension is what unwinds.
    pub(super) push: Func,
    /// `fn()`: moves the chain's first record to the stage.
    pop: Func,
    /// `fn(buffers) -> bool`: resumes records until the chain suspends again, which it reports, or ends with an outcome
    /// in the mailbox, or starts with a record that only its caller can resume.
    pub(super) resume: Func,
}

/// The bits of a site's entry in the table of sites, below the number of its size class.
const HANDLES_THROWS: u32 = 1;
const TAKES_REF: u32 = 2;
const FLAG_BITS: u32 = 2;

/// What the functions know of the sites. Number 0 is no site, and marks a record that has been taken.
struct Sites {
    table: Table,
    classes: Vec<SizeClass>,
    any_takes_ref: bool,
}

impl Driver {
    /// Declares the functions. The stage will start at the offset `stage`.
    pub(super) fn declare(program: &mut Program, buffers: &Buffers, stage: u32) -> Self {
        let push = program.add("activation.push", FuncKind::Fn, &[I64.into()], &[I64]).id;
        let pop = program.add("activation.pop", FuncKind::Fn, &[], &[]).id;
        let resume =
            program.add("activation.resume", FuncKind::Fn, &buffers.types().collect::<Vec<_>>(), &[Bool]).id;
        Self { stage, push, pop, resume }
    }

    /// The part of the staged record at `offset`.
    pub(super) fn staged(&self, code: &mut Code<'_>, offset: u32, shape: Shape) -> Value {
        code.arena(self.stage + offset, shape)
    }

    /// Prepares to call a function that takes a `ref` again, and gives the operands for that. Its scalars come from its
    /// record, so of the original `operands` only the refs, the buffers and an index matter.
    pub(super) fn reenter(
        &self,
        code: &mut Code<'_>,
        has_index: bool,
        mut operands: Vec<Value>,
    ) -> Vec<Value> {
        code.call(self.pop, Vec::new());
        code.write(RESUMING, true);
        for operand in &mut operands[usize::from(has_index)..] {
            if let Type::Scalar(ty) = code.ty(*operand) {
                *operand = code.typed(ty, 0);
            }
        }
        operands
    }

    /// Defines the functions, now that all `sites` are known.
    pub(super) fn define(
        &self,
        program: &mut Program,
        sites: &[SiteInfo],
        buffers: &mut Buffers,
        (mailbox, may_throw): (&Mailbox, bool),
        arena: &mut Arena,
    ) -> Result<Chains, Error> {
        arena.reserve(Arena::rounded(sites.iter().map(|site| site.bytes).fold(RECORD_HEADER, u32::max)))?;
        let (mut classes, mut numbers, mut entries) = (Vec::new(), HashMap::new(), vec![0]);
        for site in sites {
            let class = arena.class(program, site.bytes)?;
            let number = *numbers.entry(class.bytes).or_insert_with(|| {
                classes.push(class);
                classes.len() as u32
            });
            let takes_ref = takes_ref(&program.module.funcs[site.func]);
            entries.push(
                (number << FLAG_BITS)
                    | (u32::from(site.handles_throws) * HANDLES_THROWS)
                    | (u32::from(takes_ref) * TAKES_REF),
            );
        }
        let any_takes_ref = entries.iter().any(|entry| entry & TAKES_REF != 0);
        let known = Sites {
            table: program.add_table("activation.sites", entries.into_iter()),
            classes,
            any_takes_ref,
        };
        self.define_push(program, &known, arena);
        self.define_pop(program, &known);
        let groups = Groups::new(program, sites, buffers);
        self.define_resume(program, &known, &groups, buffers, (mailbox, may_throw));
        Ok(Chains { discard: self.define_discard(program), resume: self.resume })
    }

    fn define_push(&self, program: &mut Program, sites: &Sites, arena: &Arena) {
        let mut code = program.redefine(self.push);
        let done = code.aside("done", |code| code.ret(code.params()));
        let tail = code.read(TAIL);
        let is_throw = code.compare(CmpOp::Eq, tail, 0);
        code.exit_if(is_throw, done);

        let [link, site] = [LINK, SITE].map(|offset| self.staged(&mut code, offset, I32.into()));
        let (site, previous) = (code.load(site), code.block_at(tail, I32.into()));
        let (entry, next) = (code.lookup(sites.table, site), code.load(previous));
        code.store(link, next);
        let (copied, record) = code.block_with("copied", &[I32]);
        sites.by_class(&mut code, entry, |code, class| {
            let ((offset, ptr), src) = (arena.allocate(code, class), self.staged(code, 0, class.shape));
            code.push(Op::Assign { ptr, src });
            code.jump(Edge::new(copied, [offset]));
        });
        code.block = copied;
        code.store(previous, record[0]);
        let mut last = record[0];
        if sites.any_takes_ref {
            // The tail stays where it is after a callee that takes a ref, so that its caller's record goes before its own.
            let pending = code.read(PENDING);
            let is_first = code.compare(CmpOp::Eq, pending, 0);
            last = code.select(is_first, last, pending);
            let behind = code.aside("behind", |code| {
                code.write(PENDING, last);
                code.jump(done);
            });
            let takes_ref = has_flag(&mut code, entry, TAKES_REF);
            code.exit_if(takes_ref, behind);
            code.write(PENDING, 0);
        }
        code.write(TAIL, last);
        code.jump(done);
    }

    fn define_pop(&self, program: &mut Program, sites: &Sites) {
        let mut code = program.redefine(self.pop);
        let record = code.read(CHAIN);
        let entry = sites.entry_of(&mut code, record).1;
        sites.by_class(&mut code, entry, |code, class| {
            let (src, ptr) = (code.block_at(record, class.shape), self.staged(code, 0, class.shape));
            let next = code.load_at(src, LINK, I32);
            code.push(Op::Assign { ptr, src });
            code.write(CHAIN, next);
            // A damaged chain that leads back here then traps, and cannot go round for ever.
            code.store_at(src, SITE, I32, 0);
            Arena::release(code, class, record, src);
            code.ret([]);
        });
    }

    fn define_discard(&self, program: &mut Program) -> Func {
        let mut code = program.add("activation.discard", FuncKind::Fn, &[I32.into()], &[]);
        let (own, next) = (code.read(CHAIN), code.new_block("next"));
        code.write(CHAIN, code.params()[0]);
        let done = code.aside("done", |code| {
            code.write(CHAIN, own);
            code.ret([]);
        });
        code.enter(next);
        let record = code.read(CHAIN);
        let is_empty = code.compare(CmpOp::Eq, record, 0);
        code.exit_if(is_empty, done);
        code.call(self.pop, Vec::new());
        code.jump(next);
        code.id
    }

    fn define_resume(
        &self,
        program: &mut Program,
        sites: &Sites,
        groups: &Groups,
        buffers: &Buffers,
        (mailbox, may_throw): (&Mailbox, bool),
    ) {
        let mut code = program.redefine(self.resume);
        let [ended, suspended] = [false, true].map(|suspended| {
            code.aside("done", |code| {
                if suspended {
                    end_unwinding(code);
                }
                let result = code.typed(Bool, suspended);
                code.ret([result]);
            })
        });
        let (next, (unwound, thrown)) = (code.new_block("next"), code.block_with("unwound", &[I64]));
        code.enter(next);
        let record = code.read(CHAIN);
        let is_empty = code.compare(CmpOp::Eq, record, 0);
        code.exit_if(is_empty, ended);
        let (site, entry) = sites.entry_of(&mut code, record);
        if sites.any_takes_ref {
            let takes_ref = has_flag(&mut code, entry, TAKES_REF);
            code.exit_if(takes_ref, ended);
        }
        code.call(self.pop, Vec::new());
        if may_throw {
            let (threw, handles, enter) =
                (code.read(THREW), has_flag(&mut code, entry, HANDLES_THROWS), code.new_block("enter"));
            let throwing = code.aside("throwing", |code| code.br(handles, enter, next));
            code.br(threw, throwing, enter);
            code.block = enter;
        }
        code.write(RESUMING, true);
        let (group, invalid) = (code.lookup(groups.group_of, site), code.trap_block(TrapKind::Frame));
        code.switch(group, invalid, (1..).zip(&groups.list), |code, group| {
            let operands = group.operands(code, site, groups.index_of, buffers, self);
            let ([threw, thrown], results) = code.try_call(group.callee, operands);
            code.exit_if(threw, Edge::new(unwound, [thrown]));
            mailbox.put(code, &results);
            if may_throw {
                code.write(THREW, false);
            }
            code.jump(next);
        });
        code.block = unwound;
        if may_throw {
            let suspending = is_unwinding(&mut code);
            code.exit_if(suspending, suspended);
            code.write(THREW, true);
            code.write(THROWN, thrown[0]);
        }
        code.jump(if may_throw { next } else { suspended });
    }
}

/// Whether what was just caught is a suspension.
pub(super) fn is_unwinding(code: &mut Code<'_>) -> Value {
    let tail = code.read(TAIL);
    code.compare(CmpOp::Ne, tail, 0)
}

pub(super) fn end_unwinding(code: &mut Code<'_>) {
    code.write(TAIL, 0);
    code.write(PENDING, 0);
}

fn has_flag(code: &mut Code<'_>, entry: Value, flag: u32) -> Value {
    let masked = code.binary(BinOp::And, entry, flag);
    code.compare(CmpOp::Ne, masked, 0)
}

impl Sites {
    /// The site of the record at `offset`, and its entry.
    fn entry_of(&self, code: &mut Code<'_>, offset: Value) -> (Value, Value) {
        let header = code.block_at(offset, I64.into());
        let site = code.load_at(header, SITE, I32);
        (site, code.lookup(self.table, site))
    }

    fn by_class(&self, code: &mut Code<'_>, entry: Value, body: impl FnMut(&mut Code<'_>, SizeClass)) {
        let (number, invalid): (Value, Block) =
            (code.binary(BinOp::Lshr, entry, FLAG_BITS), code.trap_block(TrapKind::Frame));
        code.switch(number, invalid, (1..).zip(self.classes.iter().copied()), body);
    }
}

/// The functions that the driver enters, grouped by signature so that one call through a table serves each group.
struct Groups {
    list: Vec<Group>,
    /// For each site, one more than its group's place, and its function's place within that.
    group_of: Table,
    index_of: Table,
}

struct Group {
    callee: Callee,
    /// One of its functions, with its buffers bound, and the places of its tags.
    model: Func,
    tags: Vec<usize>,
}

impl Groups {
    fn new(program: &mut Program, sites: &[SiteInfo], buffers: &mut Buffers) -> Self {
        let (mut members, mut numbers) = (Vec::<(Vec<Func>, Vec<usize>)>::new(), HashMap::new());
        let mut places = BTreeMap::new();
        for func in sites.iter().map(|site| site.func) {
            if places.contains_key(&func) || takes_ref(&program.module.funcs[func]) {
                continue;
            }
            let (bound, chosen) = (buffers.bind(program, func), buffers.tags(func).count());
            let tags: Vec<usize> = buffers.tags(func).map(|tag| tag - chosen).collect();
            let data = &program.module.funcs[bound];
            let params: Vec<(Type, Role)> =
                data.param_types().enumerate().map(|(at, ty)| (ty, buffers.role(bound, at))).collect();
            let group = *numbers.entry((params, data.results.clone(), tags.clone())).or_insert_with(|| {
                members.push((Vec::new(), tags));
                members.len() - 1
            });
            places.insert(func, (group as u32 + 1, members[group].0.len() as u32));
            members[group].0.push(bound);
        }
        let rows = || {
            [(0, 0)]
                .into_iter()
                .chain(sites.iter().map(|site| places.get(&site.func).copied().unwrap_or_default()))
        };
        let group_of = program.add_table("activation.groups", rows().map(|row| row.0));
        let index_of = program.add_table("activation.indices", rows().map(|row| row.1));
        let group = |(funcs, tags): (Vec<Func>, _)| {
            let model = funcs[0];
            let callee = if funcs.len() == 1 {
                model.into()
            } else {
                program.add_func_table("activation.group", funcs).into()
            };
            Group { callee, model, tags }
        };
        Self { list: members.into_iter().map(group).collect(), group_of, index_of }
    }
}

impl Group {
    /// The operands that enter the function of `site`: its buffers and tags, and zeros for what it restores.
    fn operands(
        &self,
        code: &mut Code<'_>,
        site: Value,
        index_of: Table,
        buffers: &Buffers,
        driver: &Driver,
    ) -> Vec<Value> {
        let mut operands = Vec::new();
        if let Callee::Table(_) = self.callee {
            let index = code.lookup(index_of, site);
            operands.push(code.widen(index));
        }
        let remembered = code.params();
        for (at, ty) in code.program.operand_types(self.model.into()).into_iter().enumerate() {
            operands.extend(match (ty, self.tags.iter().position(|&tag| tag == at)) {
                (_, Some(tag)) => {
                    let ptr = driver.staged(code, RECORD_HEADER + 4 * tag as u32, I32.into());
                    Some(code.load(ptr))
                }
                (Type::Scalar(ty), _) => Some(code.typed(ty, 0)),
                _ => buffers.pick(self.model, at, &remembered),
            });
        }
        operands
    }
}
