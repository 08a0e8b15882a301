//! A routine under construction, with a short way to say each instruction.

use hashbrown::HashMap;
use xir_core::{Pos, Trap, TrapKind};

use crate::Bank::{Float, Int};
use crate::positions::Positions;
use crate::{
    Addr, AluOp, Bank, Base, Block, Cond, ConvertOp, Edge, FloatOp, Inst, Label, Routine, Size, Term, Test,
    TestOp, TrapId, UnaryOp, Width, Word, WordData, abi,
};

/// Longer blocks are cut, which bounds the work that later stages do for any one.
const MAX_INSTS: usize = 4096;

pub(super) struct Emitter {
    pub(super) routine: Routine,
    /// The position of what is being lowered.
    pub(super) pos: Option<Pos>,
    /// Past `u32`, so that the limit can be checked once, at the end.
    pub(super) locals: u64,
    /// The block that is being filled.
    pub(super) label: Label,
    /// The routine's first parameter.
    pub(super) env: Word,
    /// Stands for the arena's address, which is loaded only where an access needs it.
    pub(super) arena: Word,
    /// The arena's address, if this block has loaded it since its last call.
    loaded_arena: Option<Word>,
    insts: Vec<Inst>,
    positions: Positions,
    traps: HashMap<Trap, TrapId>,
}

impl From<Label> for Edge {
    fn from(to: Label) -> Self {
        Self { to, args: Default::default() }
    }
}

pub(super) fn cmp(cond: Cond, width: Width, a: Word, b: Word) -> Test {
    Test { op: TestOp::Cmp, width, cond, a, b }
}

impl Emitter {
    pub(super) fn new(mut routine: Routine) -> Self {
        let [env, arena] = [(); 2].map(|()| routine.words.push(WordData::Var(Int)));
        let mut emitter = Self {
            routine,
            pos: None,
            locals: 0,
            label: Routine::ENTRY,
            env,
            arena,
            loaded_arena: None,
            insts: Vec::new(),
            positions: Positions::default(),
            traps: HashMap::new(),
        };
        emitter.trap(TrapKind::Stack, 0);
        emitter.block(Vec::new());
        emitter
    }

    pub(super) fn var(&mut self, bank: Bank) -> Word {
        self.routine.words.push(WordData::Var(bank))
    }

    pub(super) fn imm(&mut self, bits: u64) -> Word {
        self.routine.words.push(WordData::Imm(Int, bits))
    }

    pub(super) fn float_bits(&mut self, bits: u64) -> Word {
        self.routine.words.push(WordData::Imm(Float, bits))
    }

    /// `value` must be exact at `width`.
    pub(super) fn float_imm(&mut self, width: Width, value: f64) -> Word {
        self.float_bits(if width == Width::W32 { (value as f32).to_bits().into() } else { value.to_bits() })
    }

    pub(super) fn local(&mut self, bytes: u32) -> Addr {
        let addr = Addr::new(Base::Locals, self.locals as i32);
        self.locals += u64::from(bytes).next_multiple_of(8);
        addr
    }

    pub(super) fn trap(&mut self, kind: TrapKind, code: u32) -> TrapId {
        let trap = Trap::new(kind, code, self.pos);
        *self.traps.entry(trap).or_insert_with(|| self.routine.traps.push(trap))
    }

    pub(super) fn block(&mut self, params: Vec<Word>) -> Label {
        self.routine.blocks.push(Block {
            params,
            insts: Vec::new(),
            term: Term::Trap(Routine::OVERFLOW),
            weight: 0,
            positions: Default::default(),
        })
    }

    /// Goes on in `label`. The block before must be finished.
    pub(super) fn enter(&mut self, label: Label) {
        self.label = label;
        self.loaded_arena = None;
    }

    pub(super) fn finish(&mut self, term: Term) {
        let block = &mut self.routine.blocks[self.label];
        block.insts = self.insts.drain(..).collect();
        block.term = term;
        block.positions = self.positions.finish(self.routine.words.len(), self.pos);
    }

    pub(super) fn push(&mut self, inst: Inst) {
        if matches!(inst, Inst::Call(_)) {
            self.loaded_arena = None;
        }
        if self.insts.len() == MAX_INSTS {
            let next = self.block(Vec::new());
            self.finish(Term::Jump(next.into()));
            self.enter(next);
        }
        self.positions.push(&inst, self.routine.words.len(), self.pos);
        self.insts.push(inst);
    }

    pub(super) fn define(&mut self, bank: Bank, inst: impl FnOnce(Word) -> Inst) -> Word {
        let dst = self.var(bank);
        self.push(inst(dst));
        dst
    }

    pub(super) fn alu(&mut self, op: AluOp, width: Width, a: Word, b: Word) -> Word {
        self.define(Int, |dst| Inst::Alu { op, width, dst, a, b })
    }

    pub(super) fn alu_imm(&mut self, op: AluOp, width: Width, a: Word, bits: u64) -> Word {
        let b = self.imm(bits);
        self.alu(op, width, a, b)
    }

    pub(super) fn unary(&mut self, op: UnaryOp, width: Width, a: Word) -> Word {
        self.define(Int, |dst| Inst::Unary { op, width, dst, a })
    }

    pub(super) fn float(&mut self, op: FloatOp, width: Width, a: Word, b: Word) -> Word {
        self.define(Float, |dst| Inst::Float { op, width, dst, a, b })
    }

    pub(super) fn convert(&mut self, op: ConvertOp, width: Width, a: Word) -> Word {
        let bank = if matches!(op, ConvertOp::ToInt | ConvertOp::ToBits) { Int } else { Float };
        self.define(bank, |dst| Inst::Convert { op, width, dst, a })
    }

    pub(super) fn cmp_imm(&mut self, cond: Cond, width: Width, a: Word, bits: u64) -> Test {
        cmp(cond, width, a, self.imm(bits))
    }

    pub(super) fn set(&mut self, test: Test) -> Word {
        self.define(Int, |dst| Inst::Set { dst, test })
    }

    pub(super) fn select(&mut self, test: Test, a: Word, b: Word) -> Word {
        self.define(Int, |dst| Inst::Select { dst, test, a, b })
    }

    /// The immediate `bits` if `test`, else `b`.
    pub(super) fn select_imm(&mut self, test: Test, bits: u64, b: Word) -> Word {
        let a = self.imm(bits);
        self.select(test, a, b)
    }

    pub(super) fn guard(&mut self, test: Test, kind: TrapKind) {
        let trap = self.trap(kind, 0);
        self.push(Inst::Guard { test, trap });
    }

    /// The word of the environment at `offset`.
    pub(super) fn in_env(&self, offset: i32) -> Addr {
        Addr::new(Base::Word(self.env), offset)
    }

    pub(super) fn load_env(&mut self, offset: i32) -> Word {
        self.load(Int, Size::B8, self.in_env(offset))
    }

    /// `addr`, with the arena's address in place of what stands for it.
    fn resolve(&mut self, addr: Addr) -> Addr {
        if addr.base != Base::Word(self.arena) {
            return addr;
        }
        let arena = self.loaded_arena.unwrap_or_else(|| self.load_env(abi::ENV_ARENA));
        Addr { base: Base::Word(*self.loaded_arena.insert(arena)), ..addr }
    }

    /// `addr` as one word.
    pub(super) fn lea(&mut self, addr: Addr) -> Word {
        let addr = self.resolve(addr);
        match addr {
            Addr { base: Base::Word(word), index: None, disp: 0 } => word,
            _ => self.define(Int, |dst| Inst::Lea { width: Width::W64, dst, addr }),
        }
    }

    pub(super) fn load(&mut self, bank: Bank, size: Size, addr: Addr) -> Word {
        let addr = self.resolve(addr);
        self.define(bank, |dst| Inst::Load { size, dst, addr })
    }

    pub(super) fn store(&mut self, size: Size, addr: Addr, src: Word) {
        let addr = self.resolve(addr);
        self.push(Inst::Store { size, addr, src });
    }
}
