//! The text of a plan, for dumps.

use std::fmt;

use crate::{Address, Inst, Operand, Plan, Test};

impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Reg(reg) => write!(f, "{reg}"),
            Self::Imm(bits) => write!(f, "{}", bits as i64),
            Self::Mem(Address { base, index, offset }) => {
                let base = base.map_or("memory".into(), |reg| reg.to_string());
                let index = index.map_or(String::new(), |(reg, scale)| format!("+{reg}*{scale}"));
                write!(f, "[{base}{index}{offset:+}]")
            }
        }
    }
}

impl fmt::Display for Inst {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let show = |Test { condition, args: [a, b] }: &Test| format!("{condition:?} {a}, {b}");
        match self {
            Self::Op { op, dst, args, imm } => {
                let dst = dst.map_or(String::new(), |dst| format!("{dst} = "));
                let imm = op.row().has_imm.then(|| format!("{imm:#x}"));
                let args: Vec<_> = args.iter().map(Operand::to_string).chain(imm).collect();
                write!(f, "{dst}{} {}", op.row().mnemonic, args.join(", "))
            }
            Self::Move { dst, src, .. } => write!(f, "{dst} = {src}"),
            Self::Undefined(reg) => write!(f, "{reg} = undefined"),
            Self::If(test) => write!(f, "if {} {{", show(test)),
            Self::EndIf => f.write_str("}"),
            Self::Loop => f.write_str("do {"),
            Self::EndLoop(test) => write!(f, "}} while {}", show(test)),
            Self::Call => f.write_str("call"),
        }
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for routine in &self.routines {
            writeln!(f, "routine {}:", routine.name)?;
            let mut depth = 1;
            for inst in &routine.insts {
                depth -= usize::from(matches!(inst, Inst::EndIf | Inst::EndLoop(_)));
                writeln!(f, "{:1$}{inst}", "", 2 * depth)?;
                depth += usize::from(matches!(inst, Inst::If(_) | Inst::Loop));
            }
        }
        Ok(())
    }
}
