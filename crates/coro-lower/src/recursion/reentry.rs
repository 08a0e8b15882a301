//! Cuts the edge of each site: one end saves a record and unwinds, and the function's entry leads back to the other.
//!
//! The way back enters each loop through its header, which tests one flag, so the control flow stays reducible and the
//! optimiser keeps its loops. A restored value is one more definition of its variable, and SSA construction then
//! merges those.

use xir_core::Scalar::{Bool, I32, I64};
use xir_core::cfg::{Cfg, Dominators, Loops};
use xir_core::entity::{EntitySet, SecondaryMap};
use xir_core::{Block, CmpOp, Edge, Func, Op, Scalar, Shape, Term, TrapKind, Type, Value, ssa};

use super::driver::Driver;
use super::sites::Site;
use super::tree::{self, NodeId, Target, Tree};
use super::{RECORD_HEADER, SITE, SiteInfo, live};
use crate::Error;
use crate::arena::RESUMING;
use crate::buffers::Buffers;
use crate::code::Code;
use crate::program::{Program, set_of};

/// Rewrites `id`, whose `sites` get the next numbers in `all`.
pub(super) fn build(
    program: &mut Program,
    id: Func,
    sites: &[Site],
    buffers: &Buffers,
    driver: &Driver,
    all: &mut Vec<SiteInfo>,
) -> Result<(), Error> {
    let func = &mut program.module.funcs[id];
    let cfg = Cfg::of(func);
    // Dead code need not obey dominance, and a dead site has no record.
    for block in func.blocks.keys().filter(|&block| !cfg.is_reachable(block)) {
        func.blocks[block] = Default::default();
    }
    let sites: Vec<Site> = sites.iter().copied().filter(|site| cfg.is_reachable(site.resume)).collect();
    if sites.is_empty() {
        return Ok(());
    }
    live::rematerialise_refs(func, &cfg);

    // Buffers, refs and tags are passed again. Tags also head the record, for the driver to choose buffers by.
    let tags: Vec<Value> = buffers.tags(id).map(|at| func.params[at]).collect();
    let passed = func.params.iter().filter(|&&param| func.values.scalar(param).is_none());
    let passed = set_of(passed.chain(&tags).copied());
    let defs = live::definitions(func);
    let live = live::at_sites(func, &cfg, &defs, &sites, |value| !passed.contains(value));
    let dominators = Dominators::new(&cfg);
    let tree = tree::build(&sites, &live, &Loops::new(&cfg, &dominators), &defs);
    let saved = set_of(live.items().iter().copied());

    let code = Code::new(program, id, Block::ENTRY);
    let mut emitter =
        Emitter { code, driver, tree: &tree, sites: &sites, first_number: all.len() as u32 + 1 };
    let places = emitter.place(RECORD_HEADER + 4 * tags.len() as u32)?;
    for (node, data) in &tree {
        if let Some(Target::Site(at)) = data.target {
            all.push(SiteInfo {
                func: id,
                bytes: places[node].end,
                handles_throws: sites[at].handles_throws,
            });
        }
    }
    let doors = emitter.open_loops(&cfg, &dominators);
    emitter.restore(&places, &doors, &saved);
    emitter.save(&places, &tags);

    let func = emitter.code.func_mut();
    let variables: Vec<Value> = saved.iter().filter(|&value| func.values.scalar(value).is_some()).collect();
    ssa::construct(func, &variables).map_err(|error| Error::Internal(error.to_string()))
}

/// Where a node's values lie in a record.
#[derive(Clone, Default)]
struct Place {
    offsets: Vec<u32>,
    end: u32,
}

/// The way back through one loop's header.
#[derive(Clone, Default)]
struct Door {
    /// Enters the loop with its flag set.
    enter: Option<Edge>,
    /// Where the header goes when the flag is set.
    inside: Option<Block>,
}

struct Emitter<'a, 'p> {
    code: Code<'p>,
    driver: &'a Driver,
    tree: &'a Tree,
    sites: &'a [Site],
    first_number: u32,
}

impl Emitter<'_, '_> {
    /// What a record holds for `value`: itself, or the content of its slot.
    fn shape(&self, value: Value) -> Shape {
        if let Type::Ref(shape) = self.code.ty(value) { shape } else { self.code.scalar(value).into() }
    }

    fn place(&self, start: u32) -> Result<SecondaryMap<NodeId, Place>, Error> {
        let (shapes, mut places) = (&self.code.program.module.shapes, SecondaryMap::<NodeId, Place>::new());
        for (node, data) in self.tree {
            let mut place =
                Place { offsets: Vec::new(), end: data.parent.map_or(start, |parent| places[parent].end) };
            for shape in data.values.iter().map(|&value| self.shape(value)) {
                let offset = place.end.next_multiple_of(shapes.align(shape));
                place.offsets.push(offset);
                place.end = offset + shapes.size(shape);
                if place.end > xir_core::limits::SLOT_BYTES {
                    return Err(Error::RecordTooLarge(self.code.func().name.clone()));
                }
            }
            places[node] = place;
        }
        Ok(places)
    }

    /// Puts a preheader and a test of the flag before the header of each loop that has a site.
    fn open_loops(&mut self, cfg: &Cfg, dominators: &Dominators) -> SecondaryMap<Block, Door> {
        let code = &mut self.code;
        let (mut doors, mut detours) =
            (SecondaryMap::new(), SecondaryMap::<Block, Option<[Block; 2]>>::new());
        for node in self.tree.values() {
            let Some(Target::Loop(header)) = node.target else { continue };
            let mut types: Vec<Scalar> =
                code.func().blocks[header].params.iter().map(|&it| code.scalar(it)).collect();
            let mut undefined = code.zeros(&types);
            types.push(Bool);
            let ((preheader, outer), (test, mut inner)) =
                (code.block_with("preheader", &types), code.block_with("header", &types));
            let (inside, flag) = (code.new_block("reenter"), inner.remove(types.len() - 1));
            code.within(preheader, |code| code.jump(Edge::new(test, outer)));
            code.within(test, |code| code.br(flag, inside, Edge::new(header, inner)));
            undefined.push(code.typed(Bool, true));
            doors[header] = Door { enter: Some(Edge::new(preheader, undefined)), inside: Some(inside) };
            detours[header] = Some([preheader, test]);
        }
        let running = code.typed(Bool, false);
        for &block in cfg.rpo() {
            for edge in code.data(block).term.edges_mut() {
                if let Some(detour) = detours[edge.to] {
                    edge.to = detour[usize::from(dominators.dominates(edge.to, block))];
                    edge.args.push(running);
                }
            }
        }
        doors
    }

    /// Emits the way back from the entry to each site. The slots among `saved` move to the entry, to be filled there.
    fn restore(
        &mut self,
        places: &SecondaryMap<NodeId, Place>,
        doors: &SecondaryMap<Block, Door>,
        saved: &EntitySet<Value>,
    ) {
        let mut slots = Vec::new();
        self.code.rewrite(
            |op| matches!(*op, Op::Alloca { dst } if saved.contains(dst)),
            |code, op| {
                code.clear(op.defs()[0]);
                slots.push(op);
            },
        );
        let code = &mut self.code;
        let fresh = code.new_block("fresh");
        let body = std::mem::take(code.data(Block::ENTRY));
        *code.data(fresh) = body;
        code.block = Block::ENTRY;
        slots.into_iter().for_each(|slot| code.push(slot));
        let blocks: Vec<Block> = self.tree.keys().map(|_| code.new_block("restore")).collect();
        let resuming = code.read(RESUMING);
        code.br(resuming, blocks[0], fresh);
        code.within(blocks[0], |code| code.write(RESUMING, false));

        for ((node, data), &block) in self.tree.iter().zip(&blocks) {
            self.code.block = block;
            for (&dst, &offset) in data.values.iter().zip(&places[node].offsets) {
                let shape = self.shape(dst);
                let src = self.driver.staged(&mut self.code, offset, shape);
                self.code.push(if self.code.ty(dst).scalar().is_some() {
                    Op::Load { dst, ptr: src }
                } else {
                    Op::Assign { ptr: dst, src }
                });
            }
            match data.target {
                Some(Target::Site(at)) => self.code.jump(self.sites[at].resume),
                Some(Target::Loop(header)) => {
                    if let Door { enter: Some(enter), inside: Some(inside) } = doors[header].clone() {
                        self.code.jump(enter);
                        self.code.block = inside;
                    }
                    self.dispatch(&data.children, &blocks);
                }
                None => self.dispatch(&data.children, &blocks),
            }
        }
    }

    /// Ends the block with a binary search, by the record's site, for the child that has it.
    fn dispatch(&mut self, children: &[NodeId], blocks: &[Block]) {
        let block_of = |node: NodeId| blocks[node.as_u32() as usize];
        if let [only] = children {
            return self.code.jump(block_of(*only));
        }
        let site = self.driver.staged(&mut self.code, SITE, I32.into());
        let site = self.code.load(site);
        let mut work = vec![(self.code.block, children)];
        while let Some((block, children)) = work.pop() {
            let halves = children.split_at(children.len() / 2);
            let [low, high] = [halves.0, halves.1].map(|half| match half {
                [only] => block_of(*only),
                _ => {
                    work.push((self.code.new_block(""), half));
                    work[work.len() - 1].0
                }
            });
            self.code.block = block;
            let is_low =
                self.code.compare(CmpOp::Ult, site, self.first_number + self.tree[halves.1[0]].first_site);
            self.code.br(is_low, low, high);
        }
    }

    /// Emits the way from each site up the tree, which stages its record and throws on.
    fn save(&mut self, places: &SecondaryMap<NodeId, Place>, tags: &[Value]) {
        let mut blocks = SecondaryMap::<NodeId, Option<Block>>::new();
        for (node, data) in self.tree {
            let above = data.parent.and_then(|parent| blocks[parent]);
            self.code.block = match data.target {
                Some(Target::Site(at)) => self.sites[at].save,
                _ if data.values.is_empty() && above.is_some() => {
                    blocks[node] = above;
                    continue;
                }
                _ => self.code.block_with("save", &[I64]).0,
            };
            blocks[node] = Some(self.code.block);
            let thrown = self.code.func().blocks[self.code.block].params[0];
            if let Some(Target::Site(_)) = data.target {
                let number = self.code.typed(I32, self.first_number + data.first_site);
                self.stage(number, SITE);
            }
            data.values
                .iter()
                .zip(&places[node].offsets)
                .for_each(|(&value, &offset)| self.stage(value, offset));
            if let Some(above) = above {
                self.code.jump(Edge::new(above, [thrown]));
            } else {
                (RECORD_HEADER..).step_by(4).zip(tags).for_each(|(offset, &tag)| self.stage(tag, offset));
                let thrown = self.code.call(self.driver.push, vec![thrown]);
                self.code.end(thrown.first().map_or(Term::Trap(TrapKind::Frame, 0), |&it| Term::Throw(it)));
            }
        }
    }

    fn stage(&mut self, value: Value, offset: u32) {
        let shape = self.shape(value);
        let ptr = self.driver.staged(&mut self.code, offset, shape);
        self.code.push(if self.code.ty(value).scalar().is_some() {
            Op::Store { ptr, value }
        } else {
            Op::Assign { ptr, src: value }
        });
    }
}
