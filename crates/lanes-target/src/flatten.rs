//! One function for each routine: an entry of the split module, with its token known and its calls inlined.
//!
//! This is online partial evaluation. A block is copied only when a copied branch leads to it, and a branch on a
//! literal becomes a jump, so a routine holds its own continuation and no other. A call stays a call, which is made
//! lane by lane, if its callee recurses, uses the arena, or would exceed a budget.

use coro_abi::{Field, Interface};
use hashbrown::HashMap;
use xir_analysis::fold;
use xir_core::cfg::{CallGraph, CalleeSet};
use xir_core::{
    Block, Callee, Const, Edge, Func, FuncKind, Function, Inst, Module, Op, Outcome, Pos, Scalar, Switch,
    Term, TrapKind, Value, Verified,
};

use crate::Error;
use crate::memory::PRIVATE_BYTES;
use crate::share::share_calls;

/// Once a routine has this many instructions, no more calls are inlined. At twice as many it is given up.
const ROUTINE: usize = 10_000;
/// The instructions that all routines may have, beyond four times those of the module.
const GROWTH: usize = 50_000;
/// A call through a table with at most this many entries becomes a `switch`.
const TABLE: usize = 16;

pub(crate) struct Flattened {
    /// The routines, in the order of their states. All other functions are externs here.
    pub(crate) routines: Verified,
    pub(crate) names: Vec<String>,
    /// The split module, with a function for each instruction that a routine must not hold. Ids are the same in both.
    pub(crate) scalar: Module,
}

pub(crate) fn flatten(split: &Verified, interface: &Interface) -> Result<Flattened, Error> {
    let entry = |name| split.func(name).ok_or(Error::Input);
    let (start, step) = (entry(interface.start())?, entry(interface.step())?);
    let mut kept = CalleeSet::default();
    for &callee in CallGraph::of(split).cycles().items() {
        kept.insert(callee);
    }
    for (id, func) in &split.funcs {
        if func.kind != FuncKind::Fn || func.ops().any(|op| matches!(op, Op::Arena { .. })) {
            kept.insert(id);
        }
    }

    let (mut scalar, mut bodies) = (Module::clone(split), Vec::new());
    let split = &share_calls(split, |callee| !kept.contains(callee));
    let mut left = GROWTH + 4 * split.inst_count();
    let tokens = (1..=interface.tokens().len() as u32).map(|token| (step, Some(token)));
    for (entry, token) in tokens.chain([(start, None)]) {
        let name = fresh_name(split, format_args!("lanes.routine.{}", bodies.len()));
        let mut copy = |budget| {
            let like = &split.funcs[entry];
            let func =
                Function::new(&name, FuncKind::Fn, &like.param_types().collect::<Vec<_>>(), &like.results);
            let (work, calls, frame) = (Vec::new(), Vec::new(), HashMap::from([(func.params[0], Some(0))]));
            let (scalar, kept, token) = (&mut scalar, &kept, token.map(|it| (interface.token_field(), it)));
            let (size, slots, untouched) = (0, 0, true);
            Copier { split, kept, scalar, func, work, calls, size, slots, budget, token, frame, untouched }
                .run(entry)
        };
        let (func, size) =
            copy(left.min(ROUTINE)).or_else(|| copy(0)).expect("one call is within any budget");
        left = left.saturating_sub(size);
        bodies.push(func);
    }

    let mut routines = Module::default();
    (routines.shapes, routines.tables) = (scalar.shapes.clone(), scalar.tables.clone());
    routines.sources = scalar.sources.clone();
    for func in scalar.funcs.values() {
        let params: Vec<_> = func.param_types().collect();
        routines.funcs.push(Function::new(&func.name, FuncKind::Extern, &params, &func.results));
    }
    let names = bodies.iter().map(|func| func.name.clone()).collect();
    routines.funcs.extend(bodies);
    Ok(Flattened { routines: routines.verify()?, names, scalar })
}

/// `name`, with as many dots after it as make it differ from the names of `module`.
pub(crate) fn fresh_name(module: &Module, name: impl ToString) -> String {
    let name = name.to_string();
    let funcs = module.funcs.values().map(|func| &func.name);
    let tables =
        module.tables.values().map(|it| &it.name).chain(module.func_tables.values().map(|it| &it.name));
    let longest = funcs.chain(tables).filter_map(|other| Some(other.strip_prefix(&name)?.len() + 1)).max();
    name + &".".repeat(longest.unwrap_or(0))
}

/// Where control goes on after a call.
#[derive(Clone, Copy)]
struct Exits {
    /// The block that takes the results.
    returns: Block,
    /// The block that takes what is thrown, under a `try`.
    throws: Option<Block>,
}

/// One inlined call.
struct Inlined {
    callee: Func,
    exits: Exits,
    /// Whether nothing can have written the frame before it.
    untouched: bool,
    values: HashMap<Value, Value>,
    blocks: HashMap<Block, Block>,
}

struct Copier<'a> {
    split: &'a Module,
    kept: &'a CalleeSet,
    scalar: &'a mut Module,
    func: Function,
    calls: Vec<Inlined>,
    /// The blocks that are still to be copied, each with its call. Their dominators have been.
    work: Vec<(usize, Block)>,
    size: usize,
    slots: u64,
    budget: usize,
    /// The token's place and number, where it is known.
    token: Option<(&'a Field, u32)>,
    /// The references into the frame, each with its offset if it is a view of the whole.
    frame: HashMap<Value, Option<u32>>,
    /// Whether nothing can have written the frame before the instruction that is being copied.
    untouched: bool,
}

impl Copier<'_> {
    /// The routine and its size, unless it is too large.
    fn run(mut self, entry: Func) -> Option<(Function, usize)> {
        let first = self.func.add_block();
        let (returns, results) = self.block_with(&[Scalar::I32]);
        self.func.blocks[returns].term = Term::Ret(results.into());
        let mut args = self.func.params.clone();
        args[1] = self.func.values.literal(0_i64);
        self.call(first, entry.into(), args, Exits { returns, throws: None }, None);
        while let Some((call, block)) = self.work.pop() {
            self.copy(call, block);
            if self.size > 2 * ROUTINE || self.slots > PRIVATE_BYTES.into() {
                return None;
            }
        }
        Some((self.func, self.size))
    }

    fn block_with(&mut self, types: &[Scalar]) -> (Block, Vec<Value>) {
        let block = self.func.add_block();
        self.func.blocks[block].params = types.iter().map(|&ty| self.func.values.var(ty)).collect();
        (block, self.func.blocks[block].params.clone())
    }

    fn value(&mut self, call: usize, value: Value) -> Value {
        let Inlined { callee, values, .. } = &mut self.calls[call];
        let source = &self.split.funcs[*callee].values;
        *values.entry(value).or_insert_with(|| match source.constant(value) {
            Some(literal) => self.func.values.literal(literal),
            None => self.func.values.var(source.ty(value)),
        })
    }

    /// The copy of `block`, which is scheduled if it is new.
    fn reach(&mut self, call: usize, block: Block) -> Block {
        if let Some(&copy) = self.calls[call].blocks.get(&block) {
            return copy;
        }
        let (copy, split) = (self.func.add_block(), self.split);
        let params = &split.funcs[self.calls[call].callee].blocks[block].params;
        self.func.blocks[copy].params = params.iter().map(|&param| self.value(call, param)).collect();
        self.calls[call].blocks.insert(block, copy);
        self.work.push((call, block));
        copy
    }

    fn copy(&mut self, call: usize, block: Block) {
        let split = self.split;
        let Inlined { callee, exits, untouched, .. } = self.calls[call];
        self.untouched = untouched && block == Block::ENTRY;
        let (data, mut at) = (&split.funcs[callee].blocks[block], self.calls[call].blocks[&block]);
        self.size += data.inst_count();
        for inst in &data.insts {
            let mut op = inst.op.clone();
            op.map_uses(|value| self.value(call, value));
            op.defs_mut().iter_mut().for_each(|value| *value = self.value(call, *value));
            if let Some(bits) = self.evaluate(&op) {
                let dst = op.defs()[0];
                let ty = self.func.values.scalar(dst).expect("only scalars fold");
                self.func.values.set_literal(dst, Const::new(ty, bits));
            } else if op.as_call().is_some() {
                at = self.continue_after(at, &op, exits.throws, inst.pos);
                self.untouched = false;
            } else {
                if let Op::Alloca { dst } = op {
                    let shape = self.func.values.ty(dst).pointee();
                    self.slots += shape.map_or(0, |shape| split.shapes.size(shape).into());
                }
                self.push(at, op, inst.pos);
            }
        }

        let mut term = data.term.clone();
        term.map_uses(|value| self.value(call, value));
        if let Some(arm) = fold::arm(&term, |value| self.func.values.constant(value).map(Const::bits)) {
            term = Term::Jump(term.edges()[arm].clone());
        }
        term.edges_mut().iter_mut().for_each(|edge| edge.to = self.reach(call, edge.to));
        self.func.blocks[at].term_pos = data.term_pos;
        self.func.blocks[at].term = match (term, exits.throws) {
            (Term::Ret(values), _) => Term::Jump(Edge::new(exits.returns, values)),
            (Term::Throw(value), Some(catcher)) => Term::Jump(Edge::new(catcher, [value])),
            (term, _) => term,
        };
    }

    /// The result of `op`, if it has only literal operands or loads the token.
    fn evaluate(&mut self, op: &Op) -> Option<u64> {
        let values = &self.func.values;
        match *op {
            Op::View { dst, base, .. } | Op::Gep { dst, base, .. } | Op::RefCast { dst, base }
                if self.frame.contains_key(&base) =>
            {
                let offset = if let Op::View { offset, .. } = *op { Some(offset) } else { None };
                self.frame.insert(dst, offset.filter(|_| base == self.func.params[0]));
            }
            Op::Store { ptr, .. } | Op::Assign { ptr, .. } | Op::Splat { ptr, .. } => {
                self.untouched &= !self.frame.contains_key(&ptr);
            }
            Op::Load { dst, ptr } if self.untouched => {
                if let (Some((field, number)), Some(&Some(offset))) = (self.token, self.frame.get(&ptr))
                    && (field.offset(0), field.shift()) == (Some(offset as usize), 0)
                    && values.scalar(dst).is_some_and(|ty| ty.bits() == field.bits())
                {
                    return Some(number.into());
                }
            }
            _ => {}
        }
        fold::result(op, values, |value| values.constant(value).map(Const::bits))
    }

    /// Ends `at` with the call `op`, and gives the block that defines its results.
    fn continue_after(&mut self, at: Block, op: &Op, mut throws: Option<Block>, pos: Option<Pos>) -> Block {
        let site = op.as_call().expect("it is a call");
        let types = self.split.signature(site.callee).results.clone();
        let (after, (returns, results)) = (self.func.add_block(), self.block_with(&types));
        self.func.blocks[after].params = op.defs().to_vec();
        let mut args = results[..site.results.len()].to_vec();
        if site.caught.is_some() {
            let (catcher, thrown) = self.block_with(&[Scalar::I64]);
            let values = &mut self.func.values;
            args.splice(0..0, [values.literal(false), values.literal(0_i64)]);
            let mut caught = vec![values.literal(true), thrown[0]];
            caught.extend(types[..site.results.len()].iter().map(|&ty| values.literal(Const::new(ty, 0))));
            self.func.blocks[catcher].term = Term::Jump(Edge::new(after, caught));
            throws = Some(catcher);
        }
        self.func.blocks[returns].term = Term::Jump(Edge::new(after, args));
        let operands = site.index.into_iter().chain(site.args.iter().copied()).collect();
        self.call(at, site.callee, operands, Exits { returns, throws }, pos);
        after
    }

    /// Ends `at` with a call, or with the jump to a copy of the callee.
    fn call(&mut self, at: Block, callee: Callee, operands: Vec<Value>, exits: Exits, pos: Option<Pos>) {
        let (split, inlines) = (self.split, !self.kept.contains(callee) && self.size < self.budget);
        self.func.blocks[at].term = match callee {
            Callee::Func(callee) if inlines => {
                let values = split.funcs[callee].params.iter().copied().zip(operands).collect();
                let untouched = self.untouched;
                self.calls.push(Inlined { callee, exits, untouched, values, blocks: HashMap::new() });
                Term::Jump(self.reach(self.calls.len() - 1, Block::ENTRY).into())
            }
            Callee::Table(table) if inlines && split.func_tables[table].entries.len() <= TABLE => {
                let outside = self.func.add_block();
                self.func.blocks[outside].term = Term::Trap(TrapKind::Bounds, 0);
                self.func.blocks[outside].term_pos = pos;
                let mut cases = Vec::new();
                for (case, entry) in (0..).zip(split.callees(callee)) {
                    let block = self.func.add_block();
                    self.call(block, entry.into(), operands[1..].to_vec(), exits, pos);
                    cases.push((case, block.into()));
                }
                Term::Switch(Switch::new(operands[0], outside.into(), cases))
            }
            _ => {
                let values = &mut self.func.values;
                let results: Vec<_> =
                    split.signature(callee).results.iter().map(|&ty| values.var(ty)).collect();
                let caught = exits.throws.map(|_| [values.var(Scalar::Bool), values.var(Scalar::I64)]);
                self.push(at, Op::invoke(callee, operands, Outcome::new(caught, results.clone())), pos);
                let returns = Edge::new(exits.returns, results);
                match caught.zip(exits.throws) {
                    Some(([threw, thrown], catcher)) => {
                        Term::Br(threw, [Edge::new(catcher, [thrown]), returns])
                    }
                    None => Term::Jump(returns),
                }
            }
        };
    }

    /// Appends `op`. If it can catch a throw or names a table that only scalar code reads, it is put in a function
    /// of its own, so that the optimiser meets only plain calls.
    fn push(&mut self, at: Block, mut op: Op, pos: Option<Pos>) {
        if matches!(op, Op::Invoke(_) | Op::Init { .. }) {
            let (values, mut args) = (&self.func.values, Vec::new());
            op.each_use(|value| args.push(value));
            let params: Vec<_> = args.iter().map(|&arg| values.ty(arg)).collect();
            let results = op.defs().to_vec();
            let types: Vec<_> = results.iter().filter_map(|&result| values.scalar(result)).collect();
            let word = op.as_call().map_or(op.name(), |site| self.split.name_of(site.callee));
            let name = fresh_name(self.split, format_args!("{word}.lanes.{}", self.scalar.funcs.len()));
            let mut wrapper = Function::new(name, FuncKind::Fn, &params, &types);
            let (body, mut params) = (wrapper.add_block(), wrapper.params.clone().into_iter());
            op.map_uses(|_| params.next().expect("each operand has a parameter"));
            op.defs_mut().iter_mut().zip(types).for_each(|(def, ty)| *def = wrapper.values.var(ty));
            wrapper.blocks[body].term = Term::Ret(op.defs().into());
            wrapper.blocks[body].insts.push(Inst::new(op, pos));
            op = Op::call(self.scalar.funcs.push(wrapper), args, results);
        }
        self.func.blocks[at].insts.push(Inst::new(op, pos));
    }
}
