//! The body of one function: blocks, `phi`s, traps and calls.

use std::collections::BTreeSet;
use std::fmt::{self, Display};

use xir_core::cfg::Cfg;
use xir_core::entity::SecondaryMap;
use xir_core::{Block, Call, Edge, FuncKind, Function, Op, Scalar, Term, TrapKind, Type, Value};

use crate::flatten::Flat;
use crate::syntax::{Operand, Ty, commas, returned};
use crate::unit::{Unit, extern_result};
use crate::{Error, Result};

/// Appends an instruction that defines a new temporary, and gives that.
macro_rules! temp {
    ($body:expr, $($format:tt)*) => {{
        let temp = $body.fresh();
        put!($body.text, "  {temp} = {}", format_args!($($format)*));
        temp
    }};
}
pub(crate) use temp;

/// An LLVM block: the start of one of XIR's, or one of those that checks and edges add.
#[derive(Clone, Copy)]
pub(crate) enum Label {
    Block(Block),
    Added(u32),
}

impl Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Block(block) => write!(f, "{block}"),
            Self::Added(number) => write!(f, "l{number}"),
        }
    }
}

pub(crate) struct Body<'u, 'a> {
    pub(crate) unit: &'u mut Unit<'a>,
    pub(crate) func: &'u Function,
    /// If the function is the root of an LLVM coroutine.
    pub(crate) coroutine: Option<&'u Flat>,
    /// The blocks, without their first label and `phi`s.
    pub(crate) text: String,
    /// The `alloca`s, which LLVM wants in the entry block.
    pub(crate) slots: String,
    label: Label,
    next: u32,
    incoming: SecondaryMap<Block, Vec<(Label, &'u [Value])>>,
    traps: BTreeSet<TrapKind>,
}

impl<'u, 'a> Body<'u, 'a> {
    pub(crate) fn new(unit: &'u mut Unit<'a>, func: &'u Function, coroutine: Option<&'u Flat>) -> Self {
        let (text, slots, incoming, traps) = Default::default();
        Self { unit, func, coroutine, text, slots, label: Label::Added(0), next: 0, incoming, traps }
    }

    /// Adds the body to the unit, with `prologue` in its entry block and `epilogue` after its last.
    pub(crate) fn write(mut self, prologue: &str, epilogue: &str) -> Result {
        let cfg = Cfg::of(self.func);
        let ends = cfg.rpo().iter().map(|&block| self.block(block).map(|()| self.text.len()));
        let ends = ends.collect::<Result<Vec<_>>>()?;
        let (mut text, mut start) = (std::mem::take(&mut self.unit.text), 0);
        put!(text, "entry:\n{}{prologue}  br label %{}", self.slots, Block::ENTRY);
        for (&block, end) in cfg.rpo().iter().zip(ends) {
            put!(text, "{block}:");
            for (at, &param) in self.func.blocks[block].params.iter().enumerate() {
                let arms = self.incoming[block]
                    .iter()
                    .map(|(from, args)| format!("[ {}, %{from} ]", self.value(args[at])));
                put!(text, "  %{param} = phi {} {}", self.ty(param), commas(arms));
            }
            text.push_str(&self.text[std::mem::replace(&mut start, end)..end]);
        }
        self.traps.iter().for_each(|&kind| put!(text, "trap.{kind}:\n{}", self.trap(kind, 0)));
        put!(text, "{epilogue}}}");
        self.unit.text = text;
        Ok(())
    }

    pub(crate) fn value(&self, value: Value) -> Operand {
        self.func.values.constant(value).map_or(Operand::Value(value), Operand::Literal)
    }

    /// The type of a scalar, or of a buffer's elements.
    pub(crate) fn ty(&self, value: Value) -> Ty {
        let ty = self.func.values.ty(value);
        Ty(ty.scalar().or(ty.element()).unwrap_or(Scalar::I64))
    }

    pub(crate) fn fresh(&mut self) -> Operand {
        self.next += 1;
        Operand::Temp(self.next)
    }

    pub(crate) fn fresh_label(&mut self) -> Label {
        self.next += 1;
        Label::Added(self.next)
    }

    pub(crate) fn begin(&mut self, label: Label) {
        put!(self.text, "{label}:");
        self.label = label;
    }

    /// Traps if `cond` is true.
    pub(crate) fn trap_if(&mut self, cond: Operand, kind: TrapKind) {
        let next = self.fresh_label();
        put!(self.text, "  br i1 {cond}, label %trap.{kind}, label %{next}");
        self.traps.insert(kind);
        self.begin(next);
    }

    fn trap(&self, kind: TrapKind, code: u32) -> String {
        format!("  call void {}(i32 {}, i32 {code})\n  unreachable", self.unit.symbol("trap"), kind as u8)
    }

    /// A call of `@llvm.name`, which is declared too.
    pub(crate) fn intrinsic(
        &mut self,
        result: impl Display,
        name: &str,
        args: &[(&dyn Display, &dyn Display)],
    ) -> String {
        self.unit
            .support
            .insert(format!("declare {result} @llvm.{name}({})", commas(args.iter().map(|arg| arg.0))));
        format!("call {result} @llvm.{name}({})", commas(args.iter().map(|(ty, arg)| format!("{ty} {arg}"))))
    }

    fn block(&mut self, block: Block) -> Result {
        let data = &self.func.blocks[block];
        self.label = Label::Block(block);
        for &slot in self.coroutine.map_or(&[][..], |flat| &flat.expired[block]) {
            self.lifetime("end", Operand::Value(slot));
        }
        for inst in &data.insts {
            match &inst.op {
                Op::Call(call) => self.call(call),
                op @ (Op::Unary { .. }
                | Op::Binary { .. }
                | Op::Compare { .. }
                | Op::Select { .. }
                | Op::Cast { .. }) => {
                    let computed = self.arithmetic(op).ok_or(Error::Unsupported(op.name()))?;
                    put!(self.text, "  %{} = {computed}", op.defs()[0]);
                }
                op => self.memory(op)?,
            }
        }
        self.term(&data.term)
    }

    fn term(&mut self, term: &'u Term) -> Result {
        match term {
            Term::Jump(edge) => self.jump(edge),
            Term::Br(cond, edges) => {
                let cond = self.value(*cond);
                self.branch(edges, |to| format!("br i1 {cond}, label %{}, label %{}", to[0], to[1]));
            }
            Term::Switch(switch) => {
                let (ty, selector) = (self.ty(switch.value), self.value(switch.value));
                self.branch(switch.edges(), |to| {
                    let case = |(&bits, to)| format!("    {ty} {}, label %{to}\n", ty.0.signed(bits));
                    let cases: String = switch.cases().iter().zip(&to[1..]).map(case).collect();
                    format!("switch {ty} {selector}, label %{} [\n{cases}  ]", to[0])
                });
            }
            Term::Ret(values) if self.coroutine.is_some() => self.finish(values),
            Term::Ret(values) => self.ret(values),
            Term::Trap(kind, code) => {
                let trap = self.trap(*kind, *code);
                put!(self.text, "{trap}");
            }
            Term::Suspend(suspend) => self.suspend(suspend),
            _ => return Err(Error::Unsupported("a terminator")),
        }
        Ok(())
    }

    pub(crate) fn jump(&mut self, edge: &'u Edge) {
        self.incoming[edge.to].push((self.label, &edge.args));
        put!(self.text, "  br label %{}", edge.to);
    }

    /// A `phi` has one value for each predecessor, so a second edge to a block with parameters gets a block.
    fn branch(&mut self, edges: &'u [Edge], spell: impl FnOnce(&[Label]) -> String) {
        let mut seen = BTreeSet::new();
        let mut target = |edge: &'u Edge| {
            if !edge.args.is_empty() && !seen.insert(edge.to) {
                return self.fresh_label();
            }
            self.incoming[edge.to].push((self.label, &edge.args));
            Label::Block(edge.to)
        };
        let targets: Vec<_> = edges.iter().map(&mut target).collect();
        put!(self.text, "  {}", spell(&targets));
        for (edge, label) in edges.iter().zip(targets).filter(|(_, label)| matches!(label, Label::Added(_))) {
            self.begin(label);
            self.jump(edge);
        }
    }

    fn ret(&mut self, values: &[Value]) {
        let ty = returned(&self.func.results);
        let result = match *values {
            [] => String::new(),
            [only] => format!(" {}", self.value(only)),
            _ => values.iter().enumerate().fold(" poison".into(), |tuple, (at, &value)| {
                let (field, value) = (self.ty(value), self.value(value));
                format!(" {}", temp!(self, "insertvalue {ty}{tuple}, {field} {value}, {at}"))
            }),
        };
        put!(self.text, "  ret {ty}{result}");
    }

    fn call(&mut self, call: &Call) {
        let (callee, symbol) = (&self.unit.module.funcs[call.callee], self.unit.callee(call.callee));
        let argument = |&arg: &Value| match self.func.values.ty(arg) {
            Type::Scalar(ty) => format!("{}{} {}", Ty(ty), Ty(ty).extension(), self.value(arg)),
            Type::Buf(_) => format!("ptr {}, i64 {}", self.data(arg), self.length(arg)),
            _ => format!("ptr %{arg}"),
        };
        let mut args: Vec<String> = call.args.iter().map(argument).collect();
        let is_extern = callee.kind == FuncKind::Extern;
        let words = (is_extern && callee.results.len() > 1).then(|| self.words(callee.results.len()));
        args.extend(words.map(|words| format!("ptr {words}")));
        let ty = if is_extern { extern_result(callee) } else { returned(&callee.results) };
        let text = format!("call {ty} {symbol}({})", commas(args));
        match (words, &call.results[..]) {
            (Some(words), results) => {
                put!(self.text, "  {text}");
                for (at, &result) in results.iter().enumerate() {
                    let value = self.load_word(words, at, self.ty(result));
                    put!(self.text, "  %{result} = {value}");
                }
                self.lifetime("end", words);
            }
            (None, []) => put!(self.text, "  {text}"),
            (None, [only]) => put!(self.text, "  %{only} = {text}"),
            (None, results) => {
                let tuple = temp!(self, "{text}");
                results
                    .iter()
                    .enumerate()
                    .for_each(|(at, r)| put!(self.text, "  %{r} = extractvalue {ty} {tuple}, {at}"));
            }
        }
    }
}
