//! Inlines every call of a `coro` into the root, since an LLVM coroutine can suspend only in its own body.

use xir_analysis::inline::Importer;
use xir_core::cfg::{Cfg, Lists, sccs};
use xir_core::entity::{EntityRef, SecondaryMap};
use xir_core::{Block, Call, Edge, Func, FuncKind, Function, Module, Op, Term, Value};

use crate::{Error, Result};

const INSTRUCTIONS: usize = 1 << 24;

/// The root with no call of a `coro` left. It is not valid XIR: a token may occur many times.
pub(crate) struct Flat {
    pub(crate) func: Function,
    /// Its buffer parameters, sorted.
    pub(crate) buffers: Vec<Value>,
    /// Whether a `view` may have made a `ref` that is not aligned for its type.
    pub(crate) has_views: bool,
    /// For the block that follows an inlined call, the slots of that call.
    pub(crate) expired: SecondaryMap<Block, Vec<Value>>,
}

/// A call that is still to be copied.
struct Site {
    callee: Func,
    args: Vec<Value>,
    entry: Block,
    /// Where its results go. The root's are returned.
    after: Option<Block>,
}

pub(crate) fn flatten(module: &Module, root: Func) -> Result<Flat> {
    let startable = |func: &&Function| {
        func.kind != FuncKind::Extern && func.param_types().all(|ty| ty.pointee().is_none())
    };
    let source = module.funcs.get(root).filter(startable).ok_or(Error::Root)?;
    if inlined_sizes(module)[root] > INSTRUCTIONS.max(module.inst_count()) {
        return Err(Error::TooLarge(INSTRUCTIONS));
    }
    let mut func = Function::new(
        &source.name,
        FuncKind::Coro,
        &source.param_types().collect::<Vec<_>>(),
        &source.results,
    );
    let buffers =
        func.params.iter().copied().filter(|&param| func.values.ty(param).element().is_some()).collect();
    let mut sites =
        vec![Site { callee: root, args: func.params.clone(), entry: func.add_block(), after: None }];
    let has_views = module.funcs.values().flat_map(Function::ops).any(|op| matches!(op, Op::View { .. }));
    let mut flat = Flat { func, buffers, has_views, expired: SecondaryMap::new() };
    while let Some(site) = sites.pop() {
        flat.copy(module, &site, &mut sites);
    }
    Ok(flat)
}

fn coro_call<'a>(module: &Module, op: &'a Op) -> Option<&'a Call> {
    let Op::Call(call) = op else { return None };
    Some(&**call).filter(|call| module.funcs[call.callee].kind == FuncKind::Coro)
}

/// The instructions of each function, with the coros that it calls.
fn inlined_sizes(module: &Module) -> SecondaryMap<Func, usize> {
    let calls = |func: &'_ Function| {
        let insts = func.blocks.values().flat_map(|block| &block.insts);
        insts.filter_map(|inst| Some(coro_call(module, &inst.op)?.callee)).collect::<Vec<_>>()
    };
    let (callees, mut sizes): (Lists<Func>, _) =
        (module.funcs.values().map(calls).collect(), SecondaryMap::new());
    for &func in sccs(&callees).items() {
        let own = module.funcs[func].inst_count();
        sizes[func] =
            callees[func.index()].iter().fold(own, |size, &callee| size.saturating_add(sizes[callee]));
    }
    sizes
}

impl Flat {
    /// Copies the callee of `site`, and adds its own calls to `sites`.
    fn copy(&mut self, module: &Module, site: &Site, sites: &mut Vec<Site>) {
        let (source, func) = (&module.funcs[site.callee], &mut self.func);
        let mut importer = Importer::new(source, &site.args);
        let place = |block| if block == Block::ENTRY { site.entry } else { func.add_block() };
        let blocks: Vec<Block> = source.blocks.keys().map(place).collect();
        for &block in Cfg::of(source).rpo() {
            let (mut data, mut at) = (importer.block(&mut func.values, block), blocks[block.index()]);
            data.term.edges_mut().iter_mut().for_each(|edge| edge.to = blocks[edge.to.index()]);
            func.blocks[at].params = data.params;
            for inst in data.insts {
                if let Some(call) = coro_call(module, &inst.op) {
                    let (entry, after) = (func.add_block(), func.add_block());
                    (func.blocks[at].term, func.blocks[at].term_pos) = (Term::Jump(entry.into()), inst.pos);
                    func.blocks[after].params = call.results.to_vec();
                    sites.push(Site {
                        callee: call.callee,
                        args: call.args.clone(),
                        entry,
                        after: Some(after),
                    });
                    at = after;
                    continue;
                }
                if let (&Op::Alloca { dst }, Some(after)) = (&inst.op, site.after) {
                    self.expired[after].push(dst);
                }
                func.blocks[at].insts.push(inst);
            }
            func.blocks[at].term_pos = data.term_pos;
            func.blocks[at].term = match (data.term, site.after) {
                (Term::Ret(results), Some(after)) => {
                    Term::Jump(Edge::new(after, results.into_iter().take(func.blocks[after].params.len())))
                }
                (term, _) => term,
            };
        }
    }
}
