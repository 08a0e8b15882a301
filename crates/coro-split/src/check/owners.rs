//! Follows every owner through the emitted code at once, with calls and returns matched.

use xir_analysis::{Set, Worklist};
use xir_core::cfg::{Cfg, Lists};
use xir_core::entity::{EntityRef, SecondaryMap};
use xir_core::{Block, Func, Function, Op, Switch, Term, Value};

use crate::Split;
use crate::abi::Roles;

/// The owners that can be at one place, by number.
#[derive(Clone, Default)]
pub(super) struct Owners {
    /// Those that owned the call of this function. They return only to where they called it.
    called: Set,
    /// Those that took over since. They return to every caller.
    born: Set,
    /// The tokens whose place to continue is still being looked for.
    sought: Set,
}

impl Owners {
    fn born(owner: u32) -> Self {
        Self { born: Set::from_iter([owner]), ..Self::default() }
    }

    pub(super) fn running(&self) -> Set {
        let mut all = self.called.clone();
        all.unite(&self.born);
        all
    }

    fn is_running(&self) -> bool {
        !self.called.is_empty() || !self.born.is_empty()
    }

    fn unite(&mut self, other: &Self) -> bool {
        self.called.unite(&other.called) | self.born.unite(&other.born) | self.sought.unite(&other.sought)
    }

    fn only(&self, owners: &Set) -> Self {
        let mut some = Self { sought: Set::default(), ..self.clone() };
        some.called.intersect(owners);
        some.born.intersect(owners);
        some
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
        walk.reach(step, Block::ENTRY, &Owners { sought: tokens, ..Owners::default() });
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
        let (mut asked, mut answer) = (None, None);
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
                        (asked, answer) = (None, call.results.first().copied().filter(|_| callee.status));
                    }
                }
                _ => {}
            }
        }
        see(&owners, Deed::End);
        match &func.blocks[block].term {
            _ if status(func, roles, block).is_some_and(|status| status != 0) => {}
            Term::Ret(_) => {
                if self.at_return[id].unite(&owners) {
                    self.callers[id.index()].iter().for_each(|&caller| self.work.push(caller));
                }
            }
            Term::Switch(switch) if Some(switch.value) == answer => {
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
        let mut entering = Owners { born: Set::default(), ..owners.clone() };
        entering.called.unite(&owners.born);
        self.reach(callee, Block::ENTRY, &entering);
        let mut back = owners.only(&self.at_return[callee].called);
        back.born.unite(&self.at_return[callee].born);
        back
    }

    fn by_owner(&mut self, id: Func, switch: &Switch, owners: &Owners) {
        let mut others = owners.running();
        for (&case, edge) in switch.cases().iter().zip(&switch.edges()[1..]) {
            if others.remove(case as u32) {
                self.reach(id, edge.to, &owners.only(&Set::from_iter([case as u32])));
            }
        }
        self.reach(id, switch.edges()[0].to, &owners.only(&others));
    }

    /// Those that run came by a call, with the token 0. A token that is sought runs once a case names it.
    fn by_token(&mut self, id: Func, switch: &Switch, owners: &Owners) {
        let mut sought = owners.sought.clone();
        for (&case, edge) in switch.cases().iter().zip(&switch.edges()[1..]) {
            if sought.remove(case as u32) {
                self.reach(id, edge.to, &Owners::born(case as u32));
            }
        }
        self.reach(id, switch.edges()[0].to, &Owners { sought, ..Owners::default() });
        self.reach(
            id,
            switch.edges()[switch.arm(0)].to,
            &Owners { sought: Set::default(), ..owners.clone() },
        );
    }
}

fn literal(func: &Function, value: Value) -> Option<u32> {
    func.values.constant(value).map(|literal| literal.bits() as u32)
}

/// The status that `block` returns if that is a literal, by itself or through a block that only stores.
pub(super) fn status(func: &Function, roles: Roles, block: Block) -> Option<u32> {
    match &func.blocks[block].term {
        Term::Ret(values) if roles.status => literal(func, values[0]),
        Term::Jump(edge) if roles.status => {
            let next = &func.blocks[edge.to];
            let Term::Ret(values) = &next.term else { return None };
            let status = literal(func, *edge.args.first().filter(|_| next.params[0] == values[0])?)?;
            (status != 0 && !next.insts.iter().any(|inst| matches!(inst.op, Op::Call(_)))).then_some(status)
        }
        _ => None,
    }
}
