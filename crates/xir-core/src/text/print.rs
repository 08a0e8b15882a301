//! Writing a module as text.

use std::fmt::{self, Display, Formatter, from_fn};

use crate::{
    Block, Callee, Const, Edge, FuncKind, FuncTableData, Function, Module, Op, Pos, Scalar, Suspend,
    TableData, Term, TrapKind, Type, Value, Verified,
};

/// Text that reads back as the same module.
impl Display for Verified {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let module = &self.canonical();
        writeln!(f, "xir {}", module.version())?;
        if !module.sources.is_empty() || !module.tables.is_empty() || !module.func_tables.is_empty() {
            writeln!(f)?;
        }
        for (number, name) in (1..).zip(&module.sources) {
            writeln!(f, "source {number} {}", quoted(name.as_bytes()))?;
        }
        module.tables.values().try_for_each(|data| table(f, data))?;
        for FuncTableData { name, entries } in module.func_tables.values() {
            let entries =
                entries.iter().map(|&entry| from_fn(move |f| write!(f, "@{}", module.funcs[entry].name)));
            writeln!(f, "table @{name}: func = [{}]", commas(entries))?;
        }
        module.funcs.values().try_for_each(|func| write!(f, "\n{}", Printer { module, func }))
    }
}

fn commas<T: Display>(items: impl Iterator<Item = T> + Clone) -> impl Display {
    from_fn(move |f| {
        items
            .clone()
            .enumerate()
            .try_for_each(|(at, item)| write!(f, "{}{item}", if at == 0 { "" } else { ", " }))
    })
}

fn quoted(bytes: &[u8]) -> impl Display {
    from_fn(move |f| {
        f.write_str("\"")?;
        for &byte in bytes {
            match byte {
                b' '..=b'~' if byte != b'"' && byte != b'\\' => write!(f, "{}", char::from(byte))?,
                _ => write!(f, "\\{byte:02x}")?,
            }
        }
        f.write_str("\"")
    })
}

fn table(f: &mut Formatter<'_>, table: &TableData) -> fmt::Result {
    write!(f, "table @{}: {} = ", table.name, table.element)?;
    if table.element == Scalar::I8 {
        return writeln!(f, "{}", quoted(&table.bytes));
    }
    let items = (0..table.count()).filter_map(|index| table.get(index));
    writeln!(f, "[{}]", commas(items.map(|item| from_fn(move |f| write!(f, "{item:#}")))))
}

fn end_line(f: &mut Formatter<'_>, pos: Option<Pos>) -> fmt::Result {
    match pos {
        Some(pos) => writeln!(f, " !{}:{}:{}", pos.source(), pos.line(), pos.column()),
        None => writeln!(f),
    }
}

#[derive(Clone, Copy)]
struct Printer<'a> {
    module: &'a Module,
    func: &'a Function,
}

impl Display for Printer<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let func = self.func;
        write!(f, "{} @{}({}){}", func.kind, func.name, self.params(&func.params), func.protocol())?;
        if func.kind == FuncKind::Extern {
            return writeln!(f);
        }
        writeln!(f, " {{")?;
        func.blocks.keys().try_for_each(|block| self.block(f, block))?;
        writeln!(f, "}}")
    }
}

impl<'a> Printer<'a> {
    fn ty(self, value: Value) -> impl Display + 'a {
        self.module.shapes.show(self.func.values.ty(value))
    }

    fn values(self, values: &[Value]) -> impl Display {
        commas(values.iter().map(move |&value| self.func.show(value)))
    }

    fn params(self, params: &[Value]) -> impl Display {
        commas(params.iter().map(move |&param| {
            from_fn(move |f| match self.func.kind {
                FuncKind::Extern => self.ty(param).fmt(f),
                _ => write!(f, "{}: {}", self.func.show(param), self.ty(param)),
            })
        }))
    }

    fn block(self, f: &mut Formatter<'_>, block: Block) -> fmt::Result {
        let (data, label) = (&self.func.blocks[block], self.func.show_block(block));
        match data.params.as_slice() {
            [] => writeln!(f, "{label}:")?,
            params => writeln!(f, "{label}({}):", self.params(params))?,
        }
        let token = data.resume.map(|token| &self.module.tokens[token]);
        if let (Some(token), None) = (token, data.received()) {
            writeln!(f, "  resume {token}")?;
        }
        for inst in &data.insts {
            f.write_str("  ")?;
            self.op(f, &inst.op)?;
            if let (Some(token), Op::Receive(_)) = (token, &inst.op) {
                f.write_str(token)?;
            }
            end_line(f, inst.pos)?;
        }
        f.write_str("  ")?;
        self.term(f, &data.term)?;
        end_line(f, data.term_pos)
    }

    fn op(self, f: &mut Formatter<'_>, op: &Op) -> fmt::Result {
        if !op.defs().is_empty() {
            write!(f, "{} = ", self.values(op.defs()))?;
        }
        write!(f, "{}{} ", if op.caught().is_some() { "try " } else { "" }, op.name())?;
        let mut uses = smallvec::SmallVec::<[Value; 6]>::new();
        op.each_use(|value| uses.push(value));
        if let Op::Peek { limit, .. } | Op::Poke { limit, .. } = *op
            && self.func.values.constant(limit) == Some(Const::from(-1i64))
        {
            uses.pop();
        }
        let all = self.values(&uses);
        let table = |table| &self.module.tables[table].name;
        match *op {
            Op::Unary { dst: typed, .. }
            | Op::Binary { dst: typed, .. }
            | Op::Compare { a: typed, .. }
            | Op::Select { dst: typed, .. }
            | Op::Load { dst: typed, .. }
            | Op::Store { value: typed, .. }
            | Op::Get { dst: typed, .. }
            | Op::Set { value: typed, .. }
            | Op::Peek { dst: typed, .. }
            | Op::Poke { value: typed, .. }
            | Op::Fill { value: typed, .. } => write!(f, "{} {all}", self.ty(typed)),
            Op::Gep { .. }
            | Op::Assign { .. }
            | Op::Splat { .. }
            | Op::Len { .. }
            | Op::Blit { .. }
            | Op::Free { .. }
            | Op::Receive(_) => all.fmt(f),
            Op::Cast { dst, a, .. } => write!(f, "{} {all} to {}", self.ty(a), self.ty(dst)),
            Op::RefCast { dst, .. } | Op::Arena { dst, .. } => write!(f, "{all} to {}", self.ty(dst)),
            Op::View { offset, dst, .. } => write!(f, "{all}, {offset} to {}", self.ty(dst)),
            Op::Alloca { dst } => self.held(dst).fmt(f),
            Op::Lookup { table: id, dst, .. } => write!(f, "{} @{}, {all}", self.ty(dst), table(id)),
            Op::Init { table: id, .. } => {
                write!(f, "{}, @{}, {}", self.values(&uses[..2]), table(id), self.values(&uses[2..]))
            }
            Op::Call(ref call) => self.call(f, call.callee.into(), &uses),
            Op::Invoke(ref invoke) => self.call(f, invoke.callee, &uses),
            Op::New(ref new) => self.call(f, new.callee, &uses),
            Op::Start(ref start) => write!(f, "{}({})", self.func.show(start.slot), self.values(&start.args)),
            Op::Step(ref step) => {
                write!(f, "{}({}){}", self.func.show(step.child), self.values(&step.args), step.protocol)
            }
        }
    }

    fn call(self, f: &mut Formatter<'_>, callee: Callee, operands: &[Value]) -> fmt::Result {
        let (index, args) = callee.split(operands);
        write!(f, "@{}", self.module.name_of(callee))?;
        index.map_or(Ok(()), |index| write!(f, "[{}]", self.func.show(index)))?;
        write!(f, "({})", self.values(args))
    }

    /// The type of a scalar, or of what a `ref` points to.
    fn held(self, value: Value) -> impl Display + 'a {
        let shape = match self.func.values.ty(value) {
            Type::Ref(shape) => shape,
            Type::Scalar(scalar) | Type::Buf(scalar) => scalar.into(),
        };
        self.module.shapes.show_shape(shape)
    }

    fn edge(self, edge: &Edge) -> impl Display {
        from_fn(move |f| match edge.args.as_slice() {
            [] => self.func.show_block(edge.to).fmt(f),
            args => write!(f, "{}({})", self.func.show_block(edge.to), self.values(args)),
        })
    }

    fn term(self, f: &mut Formatter<'_>, term: &Term) -> fmt::Result {
        match term {
            Term::Jump(edge) => write!(f, "jump {}", self.edge(edge)),
            Term::Br(cond, [yes, no]) => {
                write!(f, "br {}, {}, {}", self.func.show(*cond), self.edge(yes), self.edge(no))
            }
            Term::Switch(switch) => {
                let ty = self.func.values.scalar(switch.value).unwrap_or(Scalar::I64);
                let cases = switch.cases().iter().zip(&switch.edges()[1..]).map(|(&case, edge)| {
                    from_fn(move |f| write!(f, "{}: {}", Const::new(ty, case), self.edge(edge)))
                });
                let (value, default) = (self.func.show(switch.value), self.edge(&switch.edges()[0]));
                write!(f, "switch {ty} {value}, {default} [{}]", commas(cases))
            }
            Term::Ret(values) if values.is_empty() => f.write_str("ret"),
            Term::Ret(values) => write!(f, "ret {}", self.values(values)),
            Term::Trap(TrapKind::User, 0) => f.write_str("trap"),
            Term::Trap(kind, code) => crate::Trap::new(*kind, *code, None).fmt(f),
            Term::Suspend(suspend) => self.suspend(f, suspend),
            Term::Yield(it) => {
                write!(f, "yield {}({})", self.module.tokens[it.token], self.values(&it.values))
            }
            Term::Throw(value) => write!(f, "throw {}", self.func.show(*value)),
        }
    }

    fn suspend(self, f: &mut Formatter<'_>, suspend: &Suspend) -> fmt::Result {
        let typed = |value| from_fn(move |f| write!(f, "{} {}", self.held(value), self.func.show(value)));
        write!(f, "suspend {}", self.module.tokens[suspend.token])?;
        for export in &suspend.exports {
            write!(f, ", export {} {}", export.name, typed(export.value))?;
        }
        for ext in &suspend.extensions {
            let bindings = ext
                .bindings
                .iter()
                .map(|it| from_fn(move |f| write!(f, "{} {}", it.access, typed(it.value))));
            write!(f, ", ext {} {}({})", ext.name, ext.lifetime, commas(bindings))?;
        }
        Ok(())
    }
}
