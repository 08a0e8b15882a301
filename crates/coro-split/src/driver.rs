//! The two entries, and the code that finds where a coro continues.

use coro_check::Origins;
use coro_prepare::CoroId;
use frame_layout::{Entry, Slot};
use xir_analysis::RangeSet;
use xir_core::{Block, CmpOp, Func, Function, Scalar, Term, TrapKind, Value};

use crate::abi::{Abi, Callee, Roles};
use crate::emit::Emitted;
use crate::tile::Tile;
use crate::writer::Writer;

/// The entry that starts an instance.
pub(crate) fn start(abi: &Abi<'_>, id: Func, root: &Function) -> (Function, Roles) {
    let (mut w, mut roles, params) = entry(abi, abi.interface.start(), root, true);
    if abi.plan.is_empty() {
        let results = w.call(id, params, abi.interface.results());
        roles.root = true;
        finish(abi, &mut w, roles, &mut tile(abi, roles), &results);
    } else {
        let zero = w.literal(Scalar::I32, 0);
        tail_call(abi, &mut w, roles, abi.callee(CoroId::ROOT, 0), zero, params);
    }
    (w.func, roles)
}

/// The entry that continues one.
pub(crate) fn step(abi: &Abi<'_>, root: &Function) -> (Function, Roles) {
    let (mut w, roles, buffers) = entry(abi, abi.interface.step(), root, false);
    if !abi.fusion.suspends(CoroId::ROOT) {
        w.end(Term::Trap(TrapKind::Frame, 0));
        return (w.func, roles);
    }
    let (root, callee) = (abi.layout.coro(CoroId::ROOT), abi.resumer(CoroId::ROOT));
    let token = tile(abi, roles).load(&mut w, abi.layout.token_slot(), Scalar::I32);
    // Further down, 0 would be taken for a call.
    if callee.is_called || root.sites().next().is_some() {
        let (waiting, finished) = (w.func.add_block(), w.refusal());
        w.switch(token, waiting.into(), [(0, finished)]);
        w.block = waiting;
    }
    let mut buffers = buffers.into_iter();
    let arg = |&param: &Value| match root.func.values.scalar(param) {
        Some(ty) => callee.is_called.then(|| w.literal(ty, 0)),
        None => buffers.next(),
    };
    let args = root.func.params.iter().filter_map(arg).collect();
    tail_call(abi, &mut w, roles, callee, token, args);
    (w.func, roles)
}

fn entry(abi: &Abi<'_>, name: &str, root: &Function, scalars: bool) -> (Writer, Roles, Vec<Value>) {
    let mut w = Writer::new(name.to_owned(), &[Scalar::I32]);
    let roles = Roles { status: true, ..abi.add_context(&mut w, [true, true, true, false, false]) };
    let params = root.params.iter().filter(|&&param| scalars || root.values.scalar(param).is_none());
    let params: Vec<_> = params.map(|&param| w.func.values.import(&root.values, param)).collect();
    w.func.params.extend(&params);
    (w, roles, params)
}

fn tile<'a>(abi: &'a Abi<'_>, roles: Roles) -> Tile<'a> {
    abi.tile(roles).expect("it takes the tile")
}

fn tail_call(abi: &Abi<'_>, w: &mut Writer, roles: Roles, callee: Callee, token: Value, own: Vec<Value>) {
    let mut args = abi.context_args(callee, roles, token);
    args.extend(own);
    let results = w.call(callee.func, args, &abi.results(callee.coro));
    w.ret(results);
}

/// Ends the instance with `results`.
pub(crate) fn finish(abi: &Abi<'_>, w: &mut Writer, roles: Roles, tile: &mut Tile<'_>, results: &[Value]) {
    for (&result, field) in results.iter().zip(0..) {
        let (word, ptr) = (w.resize(result, Scalar::I64), out_field(w, roles, field));
        w.store(ptr, word);
    }
    let zero = w.literal(Scalar::I32, 0);
    tile.store(w, vec![(abi.layout.token_slot(), zero)], &RangeSet::default());
    w.ret([zero]);
}

pub(crate) fn out_field(w: &mut Writer, roles: Roles, field: usize) -> Value {
    w.view(roles.out.expect("it takes %out"), field as u32 * 8, Scalar::I64.into())
}

/// The function that calls the continuation function in which coro `id` continues.
pub(crate) fn dispatcher(abi: &Abi<'_>, id: CoroId) -> Emitted {
    let (coro, this) = (abi.layout.coro(id), abi.resumer(id));
    let (mut w, roles) = abi.declare(this, "resume.any");
    let params = coro.func.params.iter().filter(|&&param| abi.takes(this, param));
    let mut origins = Origins::default();
    let import = |&param: &Value| {
        let copy = w.func.values.import(&coro.func.values, param);
        origins.values[copy] = Some(param);
        copy
    };
    let params: Vec<_> = params.map(import).collect();
    w.func.params.extend(&params);
    let targets: Vec<_> =
        abi.plan[id][1..].iter().map(|it| (it.entries[0].entry, w.func.add_block())).collect();
    let (mut tokens, mut sites) = (Vec::new(), Vec::new());
    for &(entry, block) in &targets {
        let Entry::Resume(point) = entry else { continue };
        match coro.suspend(point) {
            Some(suspend) => tokens.push((abi.fusion.number(suspend.token), block)),
            None => sites.push((coro.points[point].site_number, block)),
        }
    }
    if by_token(&mut w, roles, tokens, !sites.is_empty()) {
        by_selector(&mut w, &mut tile(abi, roles), coro.selector(), sites);
    }
    for (&(_, block), at) in targets.iter().zip(1..) {
        w.block = block;
        tail_call(abi, &mut w, roles, abi.callee(id, at), token(roles), params.clone());
    }
    Emitted::driver(id, (w.func, Roles { root: false, ..roles }), origins)
}

pub(crate) fn token(roles: Roles) -> Value {
    roles.token.expect("it takes a token")
}

/// Branches on the token. Any but these `own` belongs to a callee if the coro `calls` one: then the code for
/// that is to follow, and this returns true.
pub(crate) fn by_token(w: &mut Writer, roles: Roles, own: Vec<(u32, Block)>, calls: bool) -> bool {
    if !own.is_empty() {
        let other = if calls { w.func.add_block() } else { w.refusal() };
        w.switch(token(roles), other.into(), own);
        w.block = other;
    }
    calls
}

/// Branches to the block for the call that the coro is suspended at, one of `sites`.
pub(crate) fn by_selector(
    w: &mut Writer,
    tile: &mut Tile<'_>,
    selector: Option<&Slot>,
    sites: Vec<(u32, Block)>,
) {
    let count = sites.len() as u64;
    let Some(selector) = selector else { return w.end(Term::Jump(sites[0].1.into())) };
    let (site, refusal) = (tile.load(w, selector, Scalar::I32), w.refusal());
    // If all go one way and are numbered from 0, a comparison does for the table.
    if sites.iter().zip(0..).all(|(site, number)| *site == (number, sites[0].1)) {
        let valid = w.compare(CmpOp::Ult, site, count);
        return w.end(Term::Br(valid, [sites[0].1.into(), refusal.into()]));
    }
    w.switch(site, refusal.into(), sites);
}
