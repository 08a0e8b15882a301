//! Functions and their blocks.

use cranelift_entity::PrimaryMap;

use super::{
    Inst, Names, Op, Outcome, Pos, Protocol, Scalar, Term, Token, TrapKind, Type, Value, Values, keywords,
};

crate::id! {
    /// A block within one function.
    pub Block, "b"
}

impl Block {
    /// The block where a function starts.
    pub const ENTRY: Self = Self(0);
}

/// Parameters, straight-line code and a terminator.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BlockData {
    /// Scalars that each incoming edge assigns.
    pub params: Vec<Value>,
    /// The token, if the block starts with `resume`.
    pub resume: Option<Token>,
    /// The instructions between.
    pub insts: Vec<Inst>,
    /// How it ends.
    pub term: Term,
    /// Where the front end wrote the terminator.
    pub term_pos: Option<Pos>,
}

/// An empty block that traps.
impl Default for BlockData {
    fn default() -> Self {
        let term = Term::Trap(TrapKind::User, 0);
        Self { params: Vec::new(), resume: None, insts: Vec::new(), term, term_pos: None }
    }
}

impl BlockData {
    /// Its instructions, counting `resume` and the terminator.
    pub fn inst_count(&self) -> usize {
        usize::from(self.resume.is_some() && self.received().is_none()) + self.insts.len() + 1
    }

    /// The results of its `resume`, if it has one with any.
    #[inline]
    pub fn received(&self) -> Option<&Outcome> {
        if let Op::Receive(outcome) = &self.insts.first()?.op { Some(outcome) } else { None }
    }

    /// Visits the values that it defines, in order.
    #[inline]
    pub fn each_def(&self, mut visit: impl FnMut(Value)) {
        for &param in &self.params {
            visit(param);
        }
        for inst in &self.insts {
            inst.op.defs().iter().for_each(|&result| visit(result));
        }
    }

    /// Visits every operand, in order.
    #[inline]
    pub fn each_use(&self, mut visit: impl FnMut(Value)) {
        for inst in &self.insts {
            inst.op.each_use(&mut visit);
        }
        self.term.each_use(visit);
    }

    /// Replaces every operand, in order.
    #[inline]
    pub fn map_uses(&mut self, mut map: impl FnMut(Value) -> Value) {
        for inst in &mut self.insts {
            inst.op.map_uses(&mut map);
        }
        self.term.map_uses(map);
    }

    /// Replaces every value that it defines, in order.
    #[inline]
    pub fn map_defs(&mut self, mut map: impl FnMut(Value) -> Value) {
        for param in &mut self.params {
            *param = map(*param);
        }
        for inst in &mut self.insts {
            inst.op.defs_mut().iter_mut().for_each(|result| *result = map(*result));
        }
    }
}

keywords! {
    /// What a function may do.
    #[non_exhaustive]
    FuncKind {
        /// The host supplies it.
        Extern = "extern",
        /// It cannot suspend, and may recurse.
        Fn = "fn",
        /// It may suspend, and from version 2 on yield and recurse.
        Coro = "coro",
    }
}

/// A function. An extern has parameters but no blocks.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Function {
    /// Its name without the `@`, unique among functions and tables.
    pub name: String,
    /// What it may do.
    pub kind: FuncKind,
    /// Its parameters.
    pub params: Vec<Value>,
    /// The types of its results.
    pub results: Vec<Scalar>,
    /// The types of what a `coro` yields, if it does.
    pub yields: Vec<Scalar>,
    /// The types of what is sent back to each `yield`.
    pub takes: Vec<Scalar>,
    /// All its values.
    pub values: Values,
    /// Its blocks, [`Block::ENTRY`] first.
    pub blocks: PrimaryMap<Block, BlockData>,
    /// Its blocks' labels.
    pub labels: Names<Block>,
}

impl Function {
    /// A function with no blocks yet.
    pub fn new(name: impl Into<String>, kind: FuncKind, params: &[Type], results: &[Scalar]) -> Self {
        let mut values = Values::default();
        let params = params.iter().map(|&ty| values.var(ty)).collect();
        let (name, results) = (name.into(), results.to_vec());
        let (yields, takes, blocks, labels) = Default::default();
        Self { name, kind, params, results, yields, takes, values, blocks, labels }
    }

    /// What it yields, takes and returns.
    pub fn protocol(&self) -> Protocol {
        Protocol::new(&self.yields, &self.takes, &self.results)
    }

    /// The operations of all its blocks, in order.
    pub fn ops(&self) -> impl Iterator<Item = &Op> + Clone {
        self.blocks.values().flat_map(|block| &block.insts).map(|inst| &inst.op)
    }

    /// Adds an empty block that traps.
    pub fn add_block(&mut self) -> Block {
        self.blocks.push(BlockData::default())
    }

    /// The types of its parameters.
    ///
    /// # Panics
    /// If a parameter is none of its [`Self::values`].
    pub fn param_types(&self) -> impl ExactSizeIterator<Item = Type> {
        self.params.iter().map(|&param| self.values.ty(param))
    }

    /// Its instructions, counting each `resume` and terminator.
    pub fn inst_count(&self) -> usize {
        self.blocks.values().map(BlockData::inst_count).sum()
    }

    /// `value` for a message: its literal, `%name`, or `%` and its id.
    ///
    /// # Panics
    /// On display, if `value` is none of its [`Self::values`].
    pub fn show(&self, value: Value) -> impl std::fmt::Display {
        std::fmt::from_fn(move |f| match (self.values.constant(value), self.values.names.get(value)) {
            (Some(literal), _) => write!(f, "{literal:#}"),
            (None, Some(name)) => write!(f, "%{name}"),
            (None, None) => write!(f, "%{}", value.as_u32()),
        })
    }

    /// `block` for a message: its label, or `b` and its id.
    pub fn show_block(&self, block: Block) -> impl std::fmt::Display {
        std::fmt::from_fn(move |f| match self.labels.get(block) {
            Some(label) => f.write_str(label),
            None => write!(f, "{block}"),
        })
    }
}
