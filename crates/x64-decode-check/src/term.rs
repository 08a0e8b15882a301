//! Symbolic words. Both what a site does and what it should do are built here, in a normal form, so that
//! equal handles mean equal values. So whatever is unknown, or defined only in part, holds a symbol of its own.
//!
//! An XMM register is its low 64 bits. An operation of 4 bytes reads only the low half of its operands.

use x64_target::{AluOp, Cond, ConvertOp, FloatOp, Reg, TestOp, UnaryOp, WideOp};

/// A word, in terms of the state at the start of a site.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Sym {
    /// What this register held.
    Reg(Reg),
    /// What the stack word at this offset held.
    Stack(u32),
    /// The address of this byte of the routine.
    Code(u32),
    /// The address of the one symbol that the site refers to, once it is linked.
    Linked,
    /// The result with this number of a call, or its status.
    Result(u32),
    Status,
    /// Anything. No two have one number, and nothing that is expected contains one.
    Unknown(u32),
    Node(u32),
    /// Last, so that sorting operands puts an immediate on the right.
    Imm(u64),
}

const ZERO: Sym = Sym::Imm(0);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Op {
    /// `a + b * scale + c`.
    Sum {
        scale: u8,
    },
    Alu(AluOp),
    Unary(UnaryOp),
    /// On the low and high halves of the dividend, and the divisor; or on two factors.
    Wide(WideOp),
    /// Each bit is the sign of `a`.
    Sign,
    Float(FloatOp),
    Convert(ConvertOp),
    Flags(TestOp),
    /// 1 if the flags `a` meet the condition, else 0.
    Flag(Cond),
    /// `a` in the low bytes, or for the operands that define it, and otherwise the unknown `b`.
    Partly,
    /// `b` if the flags `a` meet the condition, else `c`.
    Choice(Cond),
    /// The bytes at address `a`, zero-extended.
    Load,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Node {
    op: Op,
    size: u32,
    args: [Sym; 3],
}

/// Whether `a` and `b` are one word of the state that the site started with, or one immediate.
fn are_one_input(a: Sym, b: Sym) -> bool {
    a == b && matches!(a, Sym::Reg(_) | Sym::Stack(_) | Sym::Imm(_))
}

/// `sym` as an operation of `size` bytes reads it.
#[inline]
pub(crate) fn low(sym: Sym, size: u32) -> Sym {
    if let Sym::Imm(bits) = sym { Sym::Imm(bits & u64::MAX >> (64 - 8 * size)) } else { sym }
}

/// The terms of one site. There are only ever a few.
#[derive(Default)]
pub(crate) struct Terms {
    nodes: Vec<Node>,
    unknowns: u32,
}

impl Terms {
    /// More terms than any site needs; it keeps the search short whatever the bytes are.
    const MAX: usize = 32;

    pub(crate) fn clear(&mut self) {
        self.nodes.clear();
        self.unknowns = 0;
    }

    #[inline]
    pub(crate) fn unknown(&mut self) -> Sym {
        self.unknowns += 1;
        Sym::Unknown(self.unknowns)
    }

    /// A word of which only the low `size` bytes are known: those of `value`. With none, it is `value` only for some
    /// operands.
    pub(crate) fn partly(&mut self, size: u32, value: Sym) -> Sym {
        let rest = self.unknown();
        self.node(Op::Partly, size, [value, rest, ZERO])
    }

    /// What is defined of `sym`, if that is `size` bytes; or else `sym`.
    pub(crate) fn defined_part(&self, size: u32, sym: Sym) -> Sym {
        self.get(sym)
            .filter(|node| (node.op, node.size) == (Op::Partly, size))
            .map_or(sym, |node| node.args[0])
    }

    pub(crate) fn is_full(&self) -> bool {
        self.nodes.len() > Self::MAX
    }

    #[inline]
    pub(crate) fn node(&mut self, op: Op, size: u32, args: [Sym; 3]) -> Sym {
        let node = Node { op, size, args };
        let at = self.nodes.iter().rposition(|known| *known == node).unwrap_or_else(|| {
            self.nodes.push(node);
            self.nodes.len() - 1
        });
        Sym::Node(at as u32)
    }

    fn get(&self, sym: Sym) -> Option<Node> {
        if let Sym::Node(at) = sym { Some(self.nodes[at as usize]) } else { None }
    }

    #[inline]
    pub(crate) fn one(&mut self, op: Op, size: u32, a: Sym) -> Sym {
        self.node(op, size, [a, ZERO, ZERO])
    }

    #[inline]
    fn two(&mut self, op: Op, size: u32, a: Sym, b: Sym, commutes: bool) -> Sym {
        let (a, b) = (low(a, size), low(b, size));
        self.node(op, size, if commutes && b < a { [b, a, ZERO] } else { [a, b, ZERO] })
    }

    /// `base + index * scale + disp`.
    #[inline]
    pub(crate) fn sum(&mut self, size: u32, base: Sym, (index, scale): (Sym, u8), mut disp: u64) -> Sym {
        let mut fold = |sym, scale: u8| {
            let (rest, bits) = match (sym, self.get(sym)) {
                (Sym::Imm(bits), _) => (ZERO, bits),
                (_, Some(Node { op: Op::Sum { .. }, size: 8, args: [rest, ZERO, Sym::Imm(bits)] })) => {
                    (rest, bits)
                }
                _ => return sym,
            };
            disp = disp.wrapping_add(bits.wrapping_mul(scale.into()));
            rest
        };
        let (base, index) = (fold(base, 1), fold(index, scale));
        let scale = if index == ZERO { 1 } else { scale };
        let (base, index) = if scale == 1 && index < base { (index, base) } else { (base, index) };
        if (size, index, disp) == (8, ZERO, 0)
            && matches!(self.get(base), Some(Node { op: Op::Sum { .. }, size: 8, .. }))
        {
            return base;
        }
        self.node(Op::Sum { scale }, size, [base, index, low(Sym::Imm(disp), size)])
    }

    #[inline]
    pub(crate) fn alu(&mut self, op: AluOp, size: u32, a: Sym, b: Sym) -> Sym {
        match (op, b) {
            (AluOp::Add, _) => self.sum(size, a, (b, 1), 0),
            (AluOp::Xor, _) if are_one_input(low(a, size), low(b, size)) => ZERO,
            (AluOp::Shl | AluOp::Shr | AluOp::Sar | AluOp::Rol | AluOp::Ror, Sym::Imm(count)) => {
                self.two(Op::Alu(op), size, a, Sym::Imm(count % u64::from(8 * size)), false)
            }
            _ => self.two(Op::Alu(op), size, a, b, op.commutes()),
        }
    }

    /// The low `size` bytes of `a`, zero-extended.
    #[inline]
    pub(crate) fn zext(&mut self, size: u32, a: Sym) -> Sym {
        let a = if size == 1 { self.defined_part(1, a) } else { a };
        let is_narrow = |node: Node| matches!(node.op, Op::Load | Op::Flag(_)) && node.size <= size;
        match x64_target::Size::of(size) {
            Some(from) if size < 8 && !matches!(a, Sym::Imm(_)) && !self.get(a).is_some_and(is_narrow) => {
                self.one(Op::Unary(UnaryOp::Zext(from)), 8, a)
            }
            _ => low(a, size),
        }
    }

    pub(crate) fn unary(&mut self, op: UnaryOp, size: u32, a: Sym) -> Sym {
        match op {
            UnaryOp::Zext(from) => self.zext(from.bytes(), a),
            UnaryOp::Sext(from) => self.one(Op::Unary(op), size, low(a, from.bytes())),
            _ => self.one(Op::Unary(op), size, low(a, size)),
        }
    }

    pub(crate) fn wide(&mut self, op: WideOp, size: u32, args: [Sym; 3]) -> Sym {
        self.node(Op::Wide(op), size, args.map(|arg| low(arg, size)))
    }

    #[inline]
    pub(crate) fn float(&mut self, op: FloatOp, size: u32, a: Sym, b: Sym) -> Sym {
        match op {
            FloatOp::Xor if are_one_input(a, b) => ZERO,
            FloatOp::And | FloatOp::AndNot | FloatOp::Or | FloatOp::Xor => {
                self.two(Op::Float(op), 8, a, b, op.commutes())
            }
            _ => self.two(Op::Float(op), size, a, b, op.commutes()),
        }
    }

    pub(crate) fn convert(&mut self, op: ConvertOp, size: u32, a: Sym) -> Sym {
        match op {
            ConvertOp::FromBits | ConvertOp::ToBits => self.zext(size, a),
            ConvertOp::FromInt(from) => self.one(Op::Convert(op), size, low(a, from.size().bytes())),
            _ => self.one(Op::Convert(op), size, low(a, size)),
        }
    }

    #[inline]
    pub(crate) fn flags(&mut self, op: TestOp, size: u32, a: Sym, b: Sym) -> Sym {
        match op {
            // `a & a` and `a - 0` leave the same flags.
            TestOp::And if size > 1 && low(a, size) == low(b, size) => {
                self.two(Op::Flags(TestOp::Cmp), size, a, ZERO, false)
            }
            // With so small a mask, the width makes no difference to any flag.
            TestOp::And if [a, b].into_iter().any(|mask| matches!(low(mask, size), Sym::Imm(..0x80))) => {
                self.two(Op::Flags(op), 1, a, b, true)
            }
            _ => self.two(Op::Flags(op), size, a, b, op == TestOp::And),
        }
    }

    /// The question `cond` about `flags`, with an unsigned comparison's operands in order.
    #[inline]
    pub(crate) fn question(&mut self, cond: Cond, flags: Sym) -> (Cond, Sym) {
        let swapped = match cond {
            Cond::A => Cond::B,
            Cond::Be => Cond::Ae,
            _ => return (cond, flags),
        };
        match self.get(flags) {
            Some(Node { op: op @ Op::Flags(TestOp::Cmp), size, args: [a, b, _] }) => {
                (swapped, self.node(op, size, [b, a, ZERO]))
            }
            _ => (cond, flags),
        }
    }

    pub(crate) fn choice(&mut self, cond: Cond, flags: Sym, yes: Sym, no: Sym) -> Sym {
        let (cond, yes, no) = if cond as u8 % 2 == 1 { (cond.negated(), no, yes) } else { (cond, yes, no) };
        self.node(Op::Choice(cond), 8, [flags, yes, no])
    }
}
