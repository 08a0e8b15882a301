//! Emits one function's ways out of its sites, and back to them.
//!
//! The way back enters each loop through its header, which tests one flag, so the control flow stays reducible and the
//! optimiser keeps its loops. A restored value is one more definition of its variable, for SSA construction to merge.

use hashbrown::HashMap;
use xir_core::Scalar::{Bool, I32, I64};
use xir_core::entity::SecondaryMap;
use xir_core::{Block, CmpOp, Edge, Func, Op, Scalar, Shape, Term, Value};

use super::SITE;
use super::plan::{Plan, held};
use super::tree::{Node, NodeId, Target};
use crate::arena::RESUMING;
use crate::code::Code;

/// Where the function finds its record.
#[derive(Clone, Copy)]
pub(super) enum Storage {
    /// At `offset` in the arena. A call of `push` moves it to the chain.
    Stage { offset: u32, push: Func },
    /// In a new block, which `link` adds to the chain. Such a function is never resumed.
    Fresh { link: Func, shape: Shape },
    /// Behind this `ref`.
    InPlace(Value),
}

/// The way back through one loop's header.
#[derive(Clone, Default)]
struct Door {
    /// Enters the loop with its flag set.
    enter: Option<Edge>,
    /// Where the header goes when the flag is set.
    inside: Option<Block>,
}

pub(super) struct Emitter<'a, 'p> {
    pub(super) code: Code<'p>,
    pub(super) plan: &'a Plan,
    pub(super) storage: Storage,
    /// The number of the first site.
    pub(super) first_number: u32,
    /// The parts of the stage in use. Each is named once, in the entry block.
    pub(super) staged: HashMap<(u32, Shape), Value>,
}

impl Emitter<'_, '_> {
    pub(super) fn emit(mut self) {
        if !matches!(self.storage, Storage::Fresh { .. }) {
            let doors = self.open_loops();
            self.restore(&doors);
        }
        match self.storage {
            Storage::Fresh { link, shape } => self.save_apart(link, shape),
            _ => self.save_shared(),
        }
    }

    /// The part of the record at `offset`.
    fn field(&mut self, offset: u32, shape: Shape) -> Value {
        match self.storage {
            Storage::Stage { offset: stage, .. } => {
                *self.staged.entry((offset, shape)).or_insert_with(|| {
                    let here = std::mem::replace(&mut self.code.block, Block::ENTRY);
                    let part = self.code.arena(stage + offset, shape);
                    self.code.block = here;
                    part
                })
            }
            Storage::InPlace(record) => self.code.view(record, offset, shape),
            Storage::Fresh { .. } => unreachable!("a fresh record is used in place once it exists"),
        }
    }

    /// Puts a preheader and a test of the flag before the header of each loop that has a site.
    fn open_loops(&mut self) -> SecondaryMap<Block, Door> {
        let (code, Plan { cfg, dominators, tree, .. }) = (&mut self.code, self.plan);
        let (mut doors, mut detours) =
            (SecondaryMap::new(), SecondaryMap::<Block, Option<[Block; 2]>>::new());
        for node in tree.values() {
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

    /// Emits the way back from the entry to each site. The slots that records hold move to the entry, to be filled there.
    fn restore(&mut self, doors: &SecondaryMap<Block, Door>) {
        let (code, plan, mut slots) = (&mut self.code, self.plan, Vec::new());
        code.rewrite(
            |op| matches!(*op, Op::Alloca { dst } if plan.saved.contains(dst)),
            |code, op| {
                code.clear(op.defs()[0]);
                slots.push(op);
            },
        );
        let (fresh, body) = (code.new_block("fresh"), std::mem::take(code.data(Block::ENTRY)));
        *code.data(fresh) = body;
        code.block = Block::ENTRY;
        slots.into_iter().for_each(|slot| code.push(slot));
        // A site with no values of its own needs no block before its own.
        let bare_site = |node: &Node| match node.target {
            Some(Target::Site(_)) if node.values.is_empty() && node.parent.is_some() => {
                Some(plan.sites[node.first_site as usize].1.resume)
            }
            _ => None,
        };
        let blocks: Vec<Block> = plan
            .tree
            .values()
            .map(|node| bare_site(node).unwrap_or_else(|| code.new_block("restore")))
            .collect();
        if let Storage::Stage { .. } = self.storage {
            let resuming = code.read(RESUMING);
            code.br(resuming, blocks[0], fresh);
            code.within(blocks[0], |code| code.write(RESUMING, false));
        } else {
            code.jump(blocks[0]);
        }

        for ((node, data), &block) in
            plan.tree.iter().zip(&blocks).filter(|((_, data), _)| bare_site(data).is_none())
        {
            self.code.block = block;
            for (dst, offset) in plan.fields(node) {
                let src = self.field(offset, held(self.code.func(), dst));
                let is_scalar = self.code.ty(dst).scalar().is_some();
                self.code.push(if is_scalar {
                    Op::Load { dst, ptr: src }
                } else {
                    Op::Assign { ptr: dst, src }
                });
            }
            match data.target {
                Some(Target::Site(_)) => self.code.jump(plan.sites[data.first_site as usize].1.resume),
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
        let site = self.field(SITE, I32.into());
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
            let is_low = self.code.compare(
                CmpOp::Ult,
                site,
                self.first_number + self.plan.tree[halves.1[0]].first_site,
            );
            self.code.br(is_low, low, high);
        }
    }

    /// Emits the way from each site up the tree, which writes the record and throws on.
    fn save_shared(&mut self) {
        let (plan, mut blocks) = (self.plan, SecondaryMap::<NodeId, Option<Block>>::new());
        let carried = vec![I64; self.code.func().blocks[plan.sites[0].1.save].params.len()];
        for (node, data) in &plan.tree {
            let above = data.parent.and_then(|parent| blocks[parent]);
            self.code.block = match data.target {
                Some(Target::Site(_)) => plan.sites[data.first_site as usize].1.save,
                _ if data.values.is_empty() && above.is_some() => {
                    blocks[node] = above;
                    continue;
                }
                _ => self.code.block_with("save", &carried).0,
            };
            blocks[node] = Some(self.code.block);
            self.save_node(node);
            let mut thrown = self.code.func().blocks[self.code.block].params.clone();
            if let Some(above) = above {
                self.code.jump(Edge::new(above, thrown));
                continue;
            }
            plan.tags.iter().for_each(|&(tag, offset)| self.save(tag, offset));
            if thrown.is_empty() {
                thrown.push(self.code.typed(I64, 0));
            }
            if let Storage::Stage { push, .. } = self.storage {
                thrown = self.code.call(push, thrown);
            }
            self.code.end(Term::Throw(thrown[0]));
        }
    }

    /// Emits each site's own way out, since a `ref` to the new block cannot pass into a block that sites share.
    fn save_apart(&mut self, link: Func, shape: Shape) {
        let plan = self.plan;
        for &(leaf, site) in &plan.sites {
            self.code.block = site.save;
            let offset = self.code.call(link, Vec::new())[0];
            self.storage = Storage::InPlace(self.code.block_at(offset, shape));
            plan.path(leaf).for_each(|node| self.save_node(node));
            let nothing = self.code.typed(I64, 0);
            self.code.end(Term::Throw(nothing));
        }
    }

    fn save_node(&mut self, node: NodeId) {
        let plan = self.plan;
        if let Some(Target::Site(_)) = plan.tree[node].target {
            let number = self.code.typed(I32, self.first_number + plan.tree[node].first_site);
            self.save(number, SITE);
        }
        plan.fields(node).for_each(|(value, offset)| self.save(value, offset));
    }

    fn save(&mut self, value: Value, offset: u32) {
        let ptr = self.field(offset, held(self.code.func(), value));
        let is_scalar = self.code.ty(value).scalar().is_some();
        self.code.push(if is_scalar { Op::Store { ptr, value } } else { Op::Assign { ptr, src: value } });
    }
}
