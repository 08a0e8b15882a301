//! The plan as text, for dumps and listings.

use std::fmt::{self, Display, Formatter, from_fn};

use crate::{Addr, Base, Edge, Inst, Plan, Routine, Term, Test, Window, Word};

impl Display for Plan {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (id, routine) in &self.routines {
            writeln!(f, "{id} @{}, {} local bytes", routine.name, routine.locals)?;
            for (label, block) in &routine.blocks {
                writeln!(f, "{label}({}): ; weight {}", routine.list(&block.params), block.weight)?;
                block.insts.iter().try_for_each(|inst| writeln!(f, "  {}", routine.show_inst(inst)))?;
                writeln!(f, "  {}", routine.show_term(&block.term))?;
            }
        }
        for (id, entries) in &self.call_tables {
            write!(f, "{id}:")?;
            entries.iter().try_for_each(|entry| write!(f, " {entry}"))?;
            writeln!(f)?;
        }
        Ok(())
    }
}

impl Routine {
    /// One of its instructions as text.
    pub fn show_inst<'a>(&'a self, inst: &'a Inst) -> impl Display + 'a {
        from_fn(move |f| {
            if !inst.defs().is_empty() {
                write!(f, "{} = ", self.list(inst.defs()))?;
            }
            match *inst {
                Inst::Alu { op, width, a, b, .. } => write!(f, "{op:?}.{width:?} {}", self.list(&[a, b])),
                Inst::Wide { op, width, a, b, .. } => write!(f, "{op:?}.{width:?} {}", self.list(&[a, b])),
                Inst::Float { op, width, a, b, .. } => {
                    write!(f, "Float{op:?}.{width:?} {}", self.list(&[a, b]))
                }
                Inst::Unary { op, width, a, .. } => write!(f, "{op:?}.{width:?} {}", self.word(a)),
                Inst::Convert { op, width, a, .. } => write!(f, "{op:?}.{width:?} {}", self.word(a)),
                Inst::Set { test, .. } => write!(f, "Set {}", self.test(test)),
                Inst::Select { test, a, b, .. } => {
                    write!(f, "Select {}, {}", self.test(test), self.list(&[a, b]))
                }
                Inst::Lea { width, addr, .. } => write!(f, "Lea.{width:?} {}", self.addr(addr)),
                Inst::Load { size, addr, .. } => write!(f, "Load.{size:?} {}", self.addr(addr)),
                Inst::Store { size, addr, src } => {
                    write!(f, "Store.{size:?} {}, {}", self.addr(addr), self.word(src))
                }
                Inst::Get { size, base, index, len, trap, .. } => {
                    write!(f, "Get.{size:?} {}, {}", self.list(&[base, index, len]), self.traps[trap])
                }
                Inst::Prologue { env } => write!(f, "Prologue {}", self.word(env)),
                Inst::Copy { a, .. } => write!(f, "Copy {}", self.word(a)),
                Inst::Peek { size, at, .. } => write!(f, "Peek.{size:?} {}", self.window(at)),
                Inst::Poke { size, at, src } => {
                    write!(f, "Poke.{size:?} {}, {}", self.word(src), self.window(at))
                }
                Inst::Guard { test, trap } => write!(f, "Guard {}, {}", self.test(test), self.traps[trap]),
                Inst::Call(ref call) => write!(f, "Call {:?}({})", call.callee, self.list(&call.args)),
            }
        })
    }

    /// One of its terminators as text.
    pub fn show_term<'a>(&'a self, term: &'a Term) -> impl Display + 'a {
        from_fn(move |f| {
            match term {
                Term::Jump(_) => f.write_str("Jump"),
                Term::Branch(test, _) => write!(f, "Branch {}", self.test(*test)),
                Term::Table(index, _) => write!(f, "Table {}", self.word(*index)),
                Term::Return(words) => write!(f, "Return {}", self.list(words)),
                Term::Trap(trap) => self.traps[*trap].fmt(f),
                Term::Catch(_) => f.write_str("Catch"),
                Term::Throw => f.write_str("Throw"),
            }?;
            term.edges().iter().try_for_each(|Edge { to, args }| write!(f, " {to}({})", self.list(args)))
        })
    }

    fn word(&self, word: Word) -> impl Display {
        from_fn(move |f| match self.imm(word) {
            Some(bits) => write!(f, "{bits:#x}"),
            None => word.fmt(f),
        })
    }

    fn list(&self, words: &[Word]) -> String {
        words.iter().map(|&word| self.word(word).to_string()).collect::<Vec<_>>().join(", ")
    }

    fn test(&self, Test { op, width, cond, a, b }: Test) -> String {
        format!("{cond:?}({op:?}.{width:?} {})", self.list(&[a, b]))
    }

    fn window(&self, at: Window) -> String {
        format!("{} within {}, {}", self.addr(at.addr()), self.word(at.end), self.traps[at.trap])
    }

    fn addr(&self, addr: Addr) -> String {
        let base = match addr.base {
            Base::Word(word) => self.word(word).to_string(),
            Base::Locals => "locals".into(),
            Base::Table(table) => table.to_string(),
        };
        let index = addr.index.map(|(index, scale)| format!("+{}*{}", self.word(index), scale.bytes()));
        format!("[{base}{}{:+}]", index.unwrap_or_default(), addr.disp)
    }
}
