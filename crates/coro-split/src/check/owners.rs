//! Follows every owner through the emitted code at once, with calls and returns matched.

use std::sync::Arc;

use frame_layout::inside::{Set, Worklist};
use xir_core::cfg::{Cfg, Lists};
use xir_core::entity::{EntityRef, SecondaryMap};
use xir_core::{Block, Func, Function, Op, Switch, Term, Value};

use crate::Split;
use crate::abi::Roles;

/// The owners that can be at one place, by number.
#[derive(Clone, Default)]
pub(super) struct Owners {
    /// Those that owned the call of this function. They return only to where they called it.
    called: Arc<Set>,
    /// Those that took over since. They return to every caller.
    born: Arc<Set>,
    /// The tokens whose place to continue is still being looked for.
    sought: Arc<Set>,
}

impl Owners {
    fn born(owner: u32) -> Self {
        Self { born: Arc::new(Set::from_iter([owner])), ..Self::default() }
    }

    pub(super) fn running(&self) -> Set {
        let mut all = Set::clone(&self.called);
        all.unite(&self.born);
        all
    }

    fn is_running(&self) -> bool {
        !self.called.is_empty() || !self.born.is_empty()
    }

    fn unite(&mut self, other: &Self) -> bool {
        Set::unite_shared(&mut self.called, &other.called)
            | Set::unite_shared(&mut self.born, &other.born)
            | Set::unite_shared(&mut self.sought, &other.sought)
    }

    fn only(&self, owners: &Set) -> Self {
        let narrow = |set: &Arc<Set>| {
            let mut narrowed = Set::clone(set);
            if narrowed.intersect(owners) { Arc::new(narrowed) } else { Arc::clone(set) }
        };
        Self { called: narrow(&self.called), born: narrow(&self.born), sought: Arc::default() }
    }

    fn has(&self, owner: u32) -> Self {
        let pick = |set: &Set| Arc::new(set.contains(owner).then_some(owner).into_iter().collect());
        Self { called: pick(&self.called), born: pick(&self.born), sought: Arc::default() }
    }
}

/// What an owner can do.
pub(super) enum Deed {
    /// Store this number to the owner's slot.
    Transfer(u32),
    /// End the block.
    End,
}

pub(super) struct Walk<'a> {
    split: &'a Split,
    /// The reachable blocks of the generated functions, each function's in reverse postorder.
    pub(super) blocks: Vec<(Func, Block)>,
    numbers: SecondaryMap<Func, SecondaryMap<Block, usize>>,
    at_start: Vec<Owners>,
    at_return: SecondaryMap<Func, Owners>,
    /// For each function, the blocks that call it.
    callers: Lists<usize>,
    work: Worklist,
}

impl<'a> Walk<'a> {
    /// Follows `entry` from `start`, and the `tokens` from `step`.
    pub(super) fn new(split: &'a Split, [start, step]: [Func; 2], tokens: Set) -> Self {
        let (mut blocks, mut numbers, mut calls) =
            (Vec::new(), SecondaryMap::<_, SecondaryMap<_, _>>::new(), Vec::new());
        for (id, _) in split.roles.iter().filter(|(_, roles)| roles.is_some()) {
            let func = &split.module.funcs[id];
            for &block in Cfg::of(func).rpo() {
                for inst in &func.blocks[block].insts {
                    if let Op::Call(call) = &inst.op {
                        calls.push((call.callee.index(), blocks.len()));
                    }
                }
                numbers[id][block] = blocks.len();
                blocks.push((id, block));
            }
        }
        let mut walk = Self {
            split,
            numbers,
            at_start: vec![Owners::default(); blocks.len()],
            at_return: SecondaryMap::new(),
            callers: Lists::from_pairs(split.module.funcs.len(), calls.into_iter()),
            work: Worklist::new(blocks.len()),
            blocks,
        };
        walk.reach(start, Block::ENTRY, &Owners::born(0));
        walk.reach(step, Block::ENTRY, &Owners { sought: Arc::new(tokens), ..Owners::default() });
        while let Some(number) = walk.work.pop() {
            walk.visit(number, |_, _| {});
        }
        walk
    }

    fn reach(&mut self, func: Func, block: Block, owners: &Owners) {
        let number = self.numbers[func][block];
        if self.at_start[number].unite(owners) {
            self.work.push(number);
        }
    }

    /// Runs the block at `number`, and tells `see` who does what in it.
    pub(super) fn visit(&mut self, number: usize, mut see: impl FnMut(&Owners, Deed)) {
        let ((id, block), split) = (self.blocks[number], self.split);
        let (func, roles) = (&split.module.funcs[id], split.roles[id].unwrap_or_default());
        let mut owners = self.at_start[number].clone();
        let (mut asked, mut status) = (None, None);
        for inst in &func.blocks[block].insts {
            match inst.op {
                Op::Store { ptr, value } if Some(ptr) == roles.owner && Some(value) != roles.token => {
                    // Any number but a literal is no token.
                    let to = literal(func, value).unwrap_or(u32::MAX);
                    if owners.is_running() {
                        see(&owners, Deed::Transfer(to));
                        (owners, asked) = (Owners::born(to), None);
                    }
                }
                Op::Load { dst, ptr } if Some(ptr) == roles.owner => asked = Some(dst),
                Op::Call(ref call) => {
                    if let Some(callee) = split.roles[call.callee] {
                        owners = self.call(call.callee, &owners);
                        (asked, status) = (None, call.results.first().copied().filter(|_| callee.status));
                    }
                }
                _ => {}
            }
        }
        see(&owners, Deed::End);
        match &func.blocks[block].term {
            Term::Ret(_) if suspends_at(func, roles, block).is_some() => {}
            Term::Ret(_) => {
                if self.at_return[id].unite(&owners) {
                    self.callers[id.index()].iter().for_each(|&caller| self.work.push(caller));
                }
            }
            Term::Switch(switch) if Some(switch.value) == status => {
                self.reach(id, switch.edges()[switch.arm(0)].to, &owners);
            }
            Term::Switch(switch) if Some(switch.value) == asked => self.by_owner(id, switch, &owners),
            Term::Switch(switch) if Some(switch.value) == roles.token => self.by_token(id, switch, &owners),
            term => term.edges().iter().for_each(|edge| self.reach(id, edge.to, &owners)),
        }
    }

    /// Enters `callee`, and gives those that come back from it.
    fn call(&mut self, callee: Func, owners: &Owners) -> Owners {
        if !owners.is_running() && owners.sought.is_empty() {
            return Owners::default();
        }
        let mut entering = Owners { born: Arc::default(), ..owners.clone() };
        Set::unite_shared(&mut entering.called, &owners.born);
        self.reach(callee, Block::ENTRY, &entering);
        let mut back = owners.only(&self.at_return[callee].called);
        Set::unite_shared(&mut back.born, &self.at_return[callee].born);
        back
    }

    fn by_owner(&mut self, id: Func, switch: &Switch, owners: &Owners) {
        let mut others = owners.running();
        for (&case, edge) in switch.cases().iter().zip(&switch.edges()[1..]) {
            if others.remove(case as u32) {
                self.reach(id, edge.to, &owners.has(case as u32));
            }
        }
        self.reach(id, switch.edges()[0].to, &owners.only(&others));
    }

    /// Those that run came by a call, with the token 0. A token that is sought runs once a case names it.
    fn by_token(&mut self, id: Func, switch: &Switch, owners: &Owners) {
        let mut sought = Set::clone(&owners.sought);
        for (&case, edge) in switch.cases().iter().zip(&switch.edges()[1..]) {
            if sought.remove(case as u32) {
                self.reach(id, edge.to, &Owners::born(case as u32));
            }
        }
        self.reach(id, switch.edges()[0].to, &Owners { sought: Arc::new(sought), ..Owners::default() });
        self.reach(
            id,
            switch.edges()[switch.arm(0)].to,
            &Owners { sought: Arc::default(), ..owners.clone() },
        );
    }
}

fn literal(func: &Function, value: Value) -> Option<u32> {
    func.values.constant(value).map(|literal| literal.bits() as u32)
}

/// The status that `block` returns, if that is a literal.
pub(super) fn status(func: &Function, roles: Roles, block: Block) -> Option<u32> {
    match &func.blocks[block].term {
        Term::Ret(values) if roles.status => literal(func, values[0]),
        _ => None,
    }
}

fn suspends_at(func: &Function, roles: Roles, block: Block) -> Option<u32> {
    status(func, roles, block).filter(|&status| status != 0)
}
