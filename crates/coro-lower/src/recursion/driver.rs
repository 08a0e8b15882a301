//! The plain functions that keep the chain of records.
//!
//! A shared function writes and reads its record in the *stage*, at literal offsets of the arena, which keeps the code
//! at each site short. `push` copies the stage to a block of the right size, and `pop` copies one back.

use std::collections::BTreeMap;

use xir_core::Scalar::{Bool, I32, I64};
use xir_core::{BinOp, Callee, CmpOp, Edge, Func, FuncKind, Op, Shape, Table, TrapKind, Type, Value};

use super::{RECORD_HEADER, SITE, takes_ref};
use crate::arena::{Arena, CHAIN, LINK, PENDING, RESUMING, SizeClass, TAIL};
use crate::buffers::Buffers;
use crate::code::Code;
use crate::program::Program;
use crate::{Activation, Error};

pub(super) struct Driver {
    /// The offset of the stage.
    pub(super) stage: u32,
    /// `fn(thrown) -> thrown`: adds the staged record to the chain, if a suspension is what unwinds.
    pub(super) push: Func,
    /// `fn()`: moves the chain's first record to the stage.
    pub(super) pop: Func,
    /// `fn(buffers) -> bool`: see [`super::resume`].
    pub(super) resume: Func,
    /// By size, `fn() -> offset`: adds an empty block to the chain.
    links: BTreeMap<u32, Func>,
    pub(super) any_takes_ref: bool,
    /// The sites, from number 1. Number 0 marks a record that has been taken.
    pub(super) sites: Vec<SiteInfo>,
}

/// What the driver must know of one place where an activation waits.
pub(super) struct SiteInfo {
    pub(super) activation: Activation,
    pub(super) entry: Entry,
    pub(super) bytes: u32,
    /// Whether its code looks for a throw. Otherwise a throw just drops the record.
    pub(super) handles_throws: bool,
}

/// How a function is resumed.
#[derive(Clone, Copy)]
pub(super) enum Entry {
    /// By calling it with its record staged.
    Shared,
    /// By calling this copy with a `ref` to the record.
    Copy(Func),
}

/// The bits of a site's entry in the table of sites, below the number of its size class.
pub(super) const HANDLES_THROWS: u32 = 1;
pub(super) const TAKES_REF: u32 = 2;
const FLAG_BITS: u32 = 2;

/// The table of sites, and the sizes of their records.
pub(super) struct Sites {
    table: Table,
    /// By size, each with its number in the table.
    pub(super) classes: BTreeMap<u32, (u32, SizeClass)>,
}

impl Driver {
    /// Declares the functions. The stage will start at the offset `stage`.
    pub(super) fn declare(program: &mut Program, buffers: &Buffers, stage: u32, any_takes_ref: bool) -> Self {
        let push = program.add("activation.push", FuncKind::Fn, &[I64.into()], &[I64]).id;
        let pop = program.add("activation.pop", FuncKind::Fn, &[], &[]).id;
        let resume =
            program.add("activation.resume", FuncKind::Fn, &buffers.types().collect::<Vec<_>>(), &[Bool]).id;
        Self { stage, push, pop, resume, links: BTreeMap::new(), any_takes_ref, sites: Vec::new() }
    }

    pub(super) fn next_number(&self) -> u32 {
        self.sites.len() as u32 + 1
    }

    pub(super) fn add_site(&mut self, site: SiteInfo) {
        self.sites.push(site);
    }

    /// The function that adds a block of `bytes` to the chain.
    pub(super) fn link(&mut self, program: &mut Program, bytes: u32) -> Func {
        *self
            .links
            .entry(bytes)
            .or_insert_with(|| program.add("activation.link", FuncKind::Fn, &[], &[I32]).id)
    }

    pub(super) fn end_unwinding(&self, code: &mut Code<'_>) {
        code.write(TAIL, 0);
        if self.any_takes_ref {
            code.write(PENDING, 0);
        }
    }

    /// The part of the staged record at `offset`.
    pub(super) fn staged(&self, code: &mut Code<'_>, offset: u32, shape: Shape) -> Value {
        code.arena(self.stage + offset, shape)
    }

    /// Prepares to call a function that takes a `ref` again, and gives the operands for that. Its other scalars come from
    /// its record, so of the original `operands` only the refs, the buffers, their tags and an index matter.
    pub(super) fn reenter(
        &self,
        code: &mut Code<'_>,
        callee: Callee,
        mut operands: Vec<Value>,
        buffers: &Buffers,
    ) -> Vec<Value> {
        code.call(self.pop, Vec::new());
        code.write(RESUMING, true);
        let first = usize::from(callee.split(&operands).0.is_some());
        let tags: Vec<usize> =
            code.program.module.callees(callee).take(1).flat_map(|func| buffers.tags(func)).collect();
        for (at, operand) in operands[first..].iter_mut().enumerate() {
            if let Type::Scalar(ty) = code.ty(*operand)
                && tags.binary_search(&at).is_err()
            {
                *operand = code.typed(ty, 0);
            }
        }
        operands
    }

    /// Defines the functions that move records, now that all sites are known.
    pub(super) fn define(&self, program: &mut Program, arena: &mut Arena) -> Result<Sites, Error> {
        arena.reserve(Arena::rounded(
            self.sites.iter().map(|site| site.bytes).fold(RECORD_HEADER, u32::max),
        ))?;
        let (mut classes, mut entries) = (BTreeMap::new(), vec![0]);
        for site in &self.sites {
            let (class, next) = (arena.class(program, site.bytes)?, classes.len() as u32 + 1);
            let mut entry = classes.entry(class.bytes).or_insert((next, class)).0 << FLAG_BITS;
            entry |= if site.handles_throws { HANDLES_THROWS } else { 0 };
            entry |= if takes_ref(&program.module.funcs[site.activation.func]) { TAKES_REF } else { 0 };
            entries.push(entry);
        }
        let sites = Sites { table: program.add_table("activation.sites", entries.into_iter()), classes };
        for (bytes, &link) in &self.links {
            let mut code = program.redefine(link);
            let (tail, (offset, record)) =
                (code.read(TAIL), arena.allocate(&mut code, sites.classes[bytes].1));
            insert_after(&mut code, tail, offset, record);
            code.write(TAIL, offset);
            code.ret([offset]);
        }
        self.define_push(program, &sites, arena);
        self.define_pop(program, &sites);
        Ok(sites)
    }

    fn define_push(&self, program: &mut Program, sites: &Sites, arena: &Arena) {
        let mut code = program.redefine(self.push);
        let done = code.aside("done", |code| code.ret(code.params()));
        let tail = code.read(TAIL);
        let is_throw = code.compare(CmpOp::Eq, tail, 0);
        code.exit_if(is_throw, done);

        let site = self.staged(&mut code, SITE, I32.into());
        let site = code.load(site);
        let (entry, (copied, record)) = (sites.entry(&mut code, site), code.block_with("copied", &[I32]));
        sites.by_class(&mut code, entry, |code, class| {
            let ((offset, ptr), src) = (arena.allocate(code, class), self.staged(code, 0, class.shape));
            code.push(Op::Assign { ptr, src });
            code.jump(Edge::new(copied, [offset]));
        });
        code.block = copied;
        let (mut last, header) = (record[0], code.block_at(record[0], I32.into()));
        insert_after(&mut code, tail, last, header);
        if self.any_takes_ref {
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
        let site = site_of(&mut code, record);
        let entry = sites.entry(&mut code, site);
        sites.by_class(&mut code, entry, |code, class| {
            let (src, ptr) = (code.block_at(record, class.shape), self.staged(code, 0, class.shape));
            code.push(Op::Assign { ptr, src });
            remove_first(code, class, record, src);
            code.ret([]);
        });
    }

    /// `fn(chain)`: frees the records of a chain.
    pub(super) fn define_discard(&self, program: &mut Program) -> Func {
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
}

/// Whether what was just caught is a suspension.
pub(super) fn is_unwinding(code: &mut Code<'_>) -> Value {
    let tail = code.read(TAIL);
    code.compare(CmpOp::Ne, tail, 0)
}

/// Puts the `record` at `offset` into the chain, after the link at `tail`.
fn insert_after(code: &mut Code<'_>, tail: Value, offset: Value, record: Value) {
    let link = code.block_at(tail, I32.into());
    let next = code.load(link);
    code.store_at(record, LINK, I32, next);
    code.store(link, offset);
}

/// Frees the chain's first `record`, which is at `offset`.
pub(super) fn remove_first(code: &mut Code<'_>, class: SizeClass, offset: Value, record: Value) {
    let next = code.load_at(record, LINK, I32);
    code.write(CHAIN, next);
    // A damaged chain that leads back here then traps, and cannot go round for ever.
    code.store_at(record, SITE, I32, 0);
    Arena::release(code, class, offset, record);
}

/// The number of the site of the record at `offset`.
pub(super) fn site_of(code: &mut Code<'_>, offset: Value) -> Value {
    let header = code.block_at(offset, I64.into());
    code.load_at(header, SITE, I32)
}

pub(super) fn has_flag(code: &mut Code<'_>, entry: Value, flag: u32) -> Value {
    let masked = code.binary(BinOp::And, entry, flag);
    code.compare(CmpOp::Ne, masked, 0)
}

impl Sites {
    pub(super) fn entry(&self, code: &mut Code<'_>, site: Value) -> Value {
        code.lookup(self.table, site)
    }

    fn by_class(&self, code: &mut Code<'_>, entry: Value, body: impl FnMut(&mut Code<'_>, SizeClass)) {
        let (number, invalid) =
            (code.binary(BinOp::Lshr, entry, FLAG_BITS), code.trap_block(TrapKind::Frame));
        code.switch(number, invalid, self.classes.values().copied(), body);
    }
}
