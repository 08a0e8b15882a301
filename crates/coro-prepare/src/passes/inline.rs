//! Inlines each coro that has one executable call site. The others stay functions, and exist once.

use xir_analysis::inline::Importer;
use xir_core::entity::{EntityRef, SecondaryMap};
use xir_core::{Block, Func, Function, Op, Shapes, Term, limits};

use crate::draft::{Draft, Program};
use crate::segments::Seg;

/// A chain of single calls is cut at this depth. Inlined, each of its tokens would list all its callers' values.
const MAX_DEPTH: u32 = 16;

/// Where a coro's blocks are now.
#[derive(Clone, Copy, Default)]
struct Placed {
    /// The position of the draft that holds them.
    draft: usize,
    /// The first of them.
    first_block: usize,
    depth: u32,
}

pub(crate) fn run(program: &mut Program<'_>) {
    let (segments, mut placed) = (program.segments, SecondaryMap::<Func, Placed>::new());
    let mut slot_bytes = Vec::new();
    for callee in std::mem::take(&mut program.drafts) {
        let bytes = bytes_of_slots(&callee.func, &program.module.shapes);
        if let &[site] = segments.sites(callee.id)
            && let (func, caller) = (segments.all[site].func, placed[segments.all[site].func])
            && caller.depth + 1 < MAX_DEPTH
            && slot_bytes[caller.draft] + bytes <= u64::from(limits::LOCAL_BYTES)
        {
            let within = site.index() - segments.of(func).next().map_or(0, Seg::index);
            let first =
                splice(&mut program.drafts[caller.draft], Block::new(caller.first_block + within), &callee);
            placed[callee.id] = Placed { first_block: first.index(), depth: caller.depth + 1, ..caller };
            program.inlined_at[callee.id] = Some(site);
            slot_bytes[caller.draft] += bytes;
        } else {
            placed[callee.id].draft = program.drafts.len();
            program.drafts.push(callee);
            slot_bytes.push(bytes);
        }
    }
}

fn bytes_of_slots(func: &Function, shapes: &Shapes) -> u64 {
    let slot = |op: &Op| if let Op::Alloca { dst } = *op { func.values.ty(dst).pointee() } else { None };
    func.ops().filter_map(slot).map(|shape| u64::from(shapes.size(shape))).sum()
}

/// Replaces the call that ends `site` by the blocks of `callee`, and gives the first of them.
fn splice(caller: &mut Draft, site: Block, callee: &Draft) -> Block {
    let Some(Op::Call(call)) = caller.func.blocks[site].insts.pop().map(|inst| inst.op) else {
        unreachable!("a site ends in its call");
    };
    let after = match caller.func.blocks[site].term.clone() {
        Term::Jump(edge) => edge.to,
        never_returns => caller.add_block(never_returns),
    };
    let (mut importer, first_new) = (Importer::new(&callee.func, &call.args), caller.func.values.len());
    let first = importer.append(&mut caller.func, &call.results, after);
    for (old, new) in importer.imported().filter(|(_, new)| new.index() >= first_new) {
        caller.sources.0[new] = callee.sources.0[old];
    }
    (caller.func.blocks[site].term, caller.origins[site].calls_coro) = (Term::Jump(first.into()), false);
    for (block, &origin) in callee.origins.iter() {
        caller.origins[Block::new(first.index() + block.index())] = origin;
    }
    first
}
