//! What each decoded instruction does. Any instruction that is not named here is refused.

use iced_x86::{Code, ConditionCode, Instruction, Mnemonic, OpKind, Register};
use x64_target::Reg::{Rax, Rcx, Rdx};
use x64_target::{AluOp, Cond, ConvertOp, FloatOp, Size, TestOp, UnaryOp, WideOp, Width};

use crate::machine::{Event, Jump, Machine, register, size};
use crate::term::{Op, Sym, low};
use crate::{Result, require};

const UNKNOWN: &str = "it holds an instruction that has no place there";

/// Where control goes after a run of instructions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Exit {
    Fall,
    Jump(Sym),
}

fn condition(inst: &Instruction) -> Result<Cond> {
    Ok(match inst.condition_code() {
        ConditionCode::o => Cond::O,
        ConditionCode::no => Cond::No,
        ConditionCode::b => Cond::B,
        ConditionCode::ae => Cond::Ae,
        ConditionCode::e => Cond::E,
        ConditionCode::ne => Cond::Ne,
        ConditionCode::be => Cond::Be,
        ConditionCode::a => Cond::A,
        ConditionCode::s => Cond::S,
        ConditionCode::ns => Cond::Ns,
        ConditionCode::p => Cond::P,
        ConditionCode::np => Cond::Np,
        ConditionCode::l => Cond::L,
        ConditionCode::ge => Cond::Ge,
        ConditionCode::le => Cond::Le,
        ConditionCode::g => Cond::G,
        _ => return Err(UNKNOWN),
    })
}

/// The size of operand `at`, which must be that of a 32-bit or 64-bit integer.
#[inline]
fn word_size(inst: &Instruction, at: u32) -> Result<u32> {
    Some(size(inst, at)).filter(|size| matches!(size, 4 | 8)).ok_or(UNKNOWN)
}

/// Whether both operands are one register.
fn is_on_itself(inst: &Instruction) -> bool {
    (inst.op0_kind(), inst.op1_kind()) == (OpKind::Register, OpKind::Register)
        && inst.op0_register() == inst.op1_register()
}

impl Machine<'_> {
    /// Runs `insts`, of which only the last may be a jump.
    #[inline]
    pub(crate) fn run(&mut self, insts: &[Instruction]) -> Result<Exit> {
        let (exit, body) = match insts.split_last() {
            Some((last, body)) if last.mnemonic() == Mnemonic::Jmp => (Some(last), body),
            _ => (None, insts),
        };
        for inst in body {
            self.execute(inst)?;
            require(!self.terms.is_full(), "it computes far more than any site should")?;
        }
        let Some(jump) = exit else { return Ok(Exit::Fall) };
        let destination = self.destination(jump)?;
        if let (Sym::Code(to), OpKind::NearBranch64) = (destination, jump.op0_kind()) {
            self.jumps.push(Jump { at: jump.ip32(), cond: None, to });
        }
        Ok(Exit::Jump(destination))
    }

    /// Runs `insts`, which must fall through.
    pub(crate) fn run_through(&mut self, insts: &[Instruction]) -> Result {
        require(self.run(insts)? == Exit::Fall, "it jumps where it should go on")
    }

    /// Where a jump or a call goes.
    pub(crate) fn destination(&mut self, inst: &Instruction) -> Result<Sym> {
        match (inst.op0_kind(), inst.code()) {
            (_, Code::Call_rel32_64) => self.refer(inst).ok_or("it calls the wrong routine"),
            (OpKind::NearBranch64, _) => {
                u32::try_from(inst.near_branch64()).map(Sym::Code).map_err(|_| "it leaves its routine")
            }
            (_, Code::Jmp_rm64 | Code::Call_rm64) => self.read(inst, 0),
            _ => Err(UNKNOWN),
        }
    }

    #[inline]
    fn execute(&mut self, inst: &Instruction) -> Result {
        use Mnemonic::*;
        match inst.mnemonic() {
            Mov if inst.code() == Code::Mov_r8_imm8 => {
                self.write_byte(inst, Sym::Imm(inst.immediate8().into()))
            }
            Mov | Movd | Movq | Movzx | Movss | Movsd | Movaps | Movapd => self.copy(inst),
            Movsx | Movsxd => self.unary(inst, UnaryOp::Sext(Size::of(size(inst, 1)).ok_or(UNKNOWN)?), 1),
            Lea => {
                let size = word_size(inst, 0)?;
                let linked =
                    if inst.memory_base() == Register::RIP && size == 8 { self.refer(inst) } else { None };
                let addr = linked.map_or_else(|| self.address(inst, size), Ok)?;
                self.write(inst, size, addr)
            }
            Add => self.alu(inst, AluOp::Add),
            Inc => self.step(inst, 1),
            Dec => self.step(inst, -1),
            Sub => self.alu(inst, AluOp::Sub),
            And => self.alu(inst, AluOp::And),
            Or => self.alu(inst, AluOp::Or),
            Xor => self.alu(inst, AluOp::Xor),
            Shl => self.alu(inst, AluOp::Shl),
            Shr => self.alu(inst, AluOp::Shr),
            Sar => self.alu(inst, AluOp::Sar),
            Rol => self.alu(inst, AluOp::Rol),
            Ror => self.alu(inst, AluOp::Ror),
            Imul if inst.op_count() > 1 => self.alu(inst, AluOp::Mul),
            Imul => self.wide(inst, None, WideOp::Smulh),
            Mul => self.wide(inst, None, WideOp::Umulh),
            Div => self.wide(inst, Some(WideOp::Udiv), WideOp::Urem),
            Idiv => self.wide(inst, Some(WideOp::Sdiv), WideOp::Srem),
            Cdq => self.spread_sign(4),
            Cqo => self.spread_sign(8),
            Neg => self.unary(inst, UnaryOp::Neg, 0),
            Popcnt => self.unary(inst, UnaryOp::Popcnt, 1),
            Bsf => self.unary(inst, UnaryOp::Bsf, 1),
            Bsr => self.unary(inst, UnaryOp::Bsr, 1),
            Cmp => self.test(inst, TestOp::Cmp, word_size(inst, 0)?),
            Test if inst.code() == Code::Test_rm8_imm8 && inst.immediate8() < 0x80 => {
                self.test(inst, TestOp::And, 1)
            }
            Test => self.test(inst, TestOp::And, word_size(inst, 0)?),
            Ucomiss => self.test(inst, TestOp::Float, 4),
            Ucomisd => self.test(inst, TestOp::Float, 8),
            _ if inst.is_jcc_short_or_near() => self.branch(inst),
            Cmovo | Cmovno | Cmovb | Cmovae | Cmove | Cmovne | Cmovbe | Cmova | Cmovs | Cmovns | Cmovp
            | Cmovnp | Cmovl | Cmovge | Cmovle | Cmovg => self.choose(inst),
            Seto | Setno | Setb | Setae | Sete | Setne | Setbe | Seta | Sets | Setns | Setp | Setnp
            | Setl | Setge | Setle | Setg => self.set_byte(inst),
            _ => self.execute_sse(inst),
        }
    }

    fn execute_sse(&mut self, inst: &Instruction) -> Result {
        use Mnemonic::*;
        let mnemonic = inst.mnemonic();
        let single = matches!(
            mnemonic,
            Addss
                | Subss
                | Mulss
                | Divss
                | Minss
                | Maxss
                | Cmpss
                | Sqrtss
                | Roundss
                | Cvtss2sd
                | Cvtsi2ss
                | Cvttss2si
        );
        let bytes = if single { 4 } else { 8 };
        let pick = |index: Option<u8>| index.map(usize::from).filter(|_| inst.op_count() == 3).ok_or(UNKNOWN);
        let mut binary = |op| {
            let (a, b) = (self.read(inst, 0)?, self.read(inst, 1)?);
            let zeroes = op == FloatOp::Xor && is_on_itself(inst);
            let value = if zeroes { Sym::Imm(0) } else { self.terms.float(op, bytes, a, b) };
            let value = if single { self.terms.partly(4, value) } else { value };
            self.write(inst, 8, value)
        };
        let op = match mnemonic {
            Addss | Addsd => return binary(FloatOp::Add),
            Subss | Subsd => return binary(FloatOp::Sub),
            Mulss | Mulsd => return binary(FloatOp::Mul),
            Divss | Divsd => return binary(FloatOp::Div),
            Minss | Minsd => return binary(FloatOp::Min),
            Maxss | Maxsd => return binary(FloatOp::Max),
            Andps => return binary(FloatOp::And),
            Andnps => return binary(FloatOp::AndNot),
            Orps => return binary(FloatOp::Or),
            Xorps => return binary(FloatOp::Xor),
            Cmpss | Cmpsd => {
                let masks = [FloatOp::MaskEq, FloatOp::MaskLt, FloatOp::MaskLe, FloatOp::MaskNan];
                return binary(*masks.get(pick(Some(inst.immediate8()))?).ok_or(UNKNOWN)?);
            }
            Roundss | Roundsd => {
                let modes = [ConvertOp::Nearest, ConvertOp::Floor, ConvertOp::Ceil, ConvertOp::Trunc];
                *modes.get(pick(inst.immediate8().checked_sub(8))?).ok_or(UNKNOWN)?
            }
            Sqrtss | Sqrtsd => ConvertOp::Sqrt,
            Cvtss2sd | Cvtsd2ss => ConvertOp::Resize,
            Cvtsi2ss | Cvtsi2sd => {
                ConvertOp::FromInt(if word_size(inst, 1)? == 4 { Width::W32 } else { Width::W64 })
            }
            Cvttss2si | Cvttsd2si if size(inst, 0) == 8 => ConvertOp::ToInt,
            _ => return Err(UNKNOWN),
        };
        let a = self.read(inst, 1)?;
        let value = self.terms.convert(op, bytes, a);
        let gives_single = if op == ConvertOp::Resize { !single } else { single && op != ConvertOp::ToInt };
        let value = if gives_single { self.terms.partly(4, value) } else { value };
        self.write(inst, 8, value)
    }

    /// Any move. Into a register, it zero-extends from the smaller of its operands.
    #[inline]
    fn copy(&mut self, inst: &Instruction) -> Result {
        let (to, value) = (size(inst, 0).min(8), self.read(inst, 1)?);
        if inst.op0_kind() != OpKind::Register {
            return self.write(inst, to, value);
        }
        // Between registers this one would keep half of the word that was there.
        require(inst.mnemonic() != Mnemonic::Movss || inst.op1_kind() == OpKind::Memory, UNKNOWN)?;
        let from =
            if matches!(inst.op1_kind(), OpKind::Register | OpKind::Memory) { size(inst, 1) } else { 8 };
        let value = self.terms.zext(to.min(from), value);
        self.write(inst, to, value)
    }

    #[inline]
    fn alu(&mut self, inst: &Instruction, op: AluOp) -> Result {
        let (size, first) = (word_size(inst, 0)?, inst.op_count() - 2);
        let (a, b) = (self.read(inst, first)?, self.read(inst, first + 1)?);
        let value =
            if op == AluOp::Xor && is_on_itself(inst) { Sym::Imm(0) } else { self.terms.alu(op, size, a, b) };
        self.lose_flags();
        self.write(inst, size, value)
    }

    fn step(&mut self, inst: &Instruction, by: i64) -> Result {
        let (size, a) = (word_size(inst, 0)?, self.read(inst, 0)?);
        let value = self.terms.alu(AluOp::Add, size, a, Sym::Imm(by as u64));
        self.lose_flags();
        self.write(inst, size, value)
    }

    fn unary(&mut self, inst: &Instruction, op: UnaryOp, source: u32) -> Result {
        let (size, a) = (word_size(inst, 0)?, self.read(inst, source)?);
        let value = self.terms.unary(op, size, a);
        let value =
            if matches!(op, UnaryOp::Bsf | UnaryOp::Bsr) { self.terms.partly(0, value) } else { value };
        self.lose_flags();
        self.write(inst, size, value)
    }

    /// Leaves `quotient`, or anything, in RAX and `high` in RDX.
    fn wide(&mut self, inst: &Instruction, quotient: Option<WideOp>, high: WideOp) -> Result {
        let size = word_size(inst, 0)?;
        let args = [self.reg(Rax), quotient.map_or(Sym::Imm(0), |_| self.reg(Rdx)), self.read(inst, 0)?];
        let (low, high) = (
            quotient.map_or(self.terms.unknown(), |op| self.terms.wide(op, size, args)),
            self.terms.wide(high, size, args),
        );
        self.events.extend(quotient.map(|_| Event::Divide { quotient: low }));
        self.set_reg(Rax, low);
        self.set_reg(Rdx, high);
        self.lose_flags();
        Ok(())
    }

    fn spread_sign(&mut self, size: u32) -> Result {
        let sign = self.terms.one(Op::Sign, size, low(self.reg(Rax), size));
        self.set_reg(Rdx, sign);
        Ok(())
    }

    #[inline]
    fn test(&mut self, inst: &Instruction, op: TestOp, size: u32) -> Result {
        let (a, b) = (self.read(inst, 0)?, self.read(inst, 1)?);
        self.flags = Some(self.terms.flags(op, size, a, b));
        Ok(())
    }

    /// Flags from before the site mean nothing.
    fn current_flags(&mut self) -> Sym {
        self.flags.unwrap_or_else(|| self.terms.unknown())
    }

    fn branch(&mut self, inst: &Instruction) -> Result {
        let Sym::Code(to) = self.destination(inst)? else { return Err(UNKNOWN) };
        let (cond, flags) = (condition(inst)?, self.current_flags());
        let question = self.terms.question(cond, flags);
        self.jumps.push(Jump { at: inst.ip32(), cond: Some(cond), to });
        self.rcx_at_branch = self.reg(Rcx);
        self.events.push(Event::Branch { question, to });
        Ok(())
    }

    fn choose(&mut self, inst: &Instruction) -> Result {
        require(size(inst, 0) == 8, UNKNOWN)?;
        let (old, new, flags) = (self.read(inst, 0)?, self.read(inst, 1)?, self.current_flags());
        let value = self.terms.choice(condition(inst)?, flags, new, old);
        self.write(inst, 8, value)
    }

    fn set_byte(&mut self, inst: &Instruction) -> Result {
        let flags = self.current_flags();
        let flag = self.terms.one(Op::Flag(condition(inst)?), 1, flags);
        self.write_byte(inst, flag)
    }

    fn write_byte(&mut self, inst: &Instruction, byte: Sym) -> Result {
        require(inst.op0_kind() == OpKind::Register, UNKNOWN)?;
        let value = self.terms.partly(1, byte);
        self.set_reg(register(inst.op0_register())?, value);
        Ok(())
    }
}
