//! What has no vector form, as cases of one scalar function.
//!
//! ```text
//! fn HELPER(%memory: ref<[N x i8]>, %site: i64, %out: ref<{i64, …}>, the root's buffers) -> i32
//! ```
//!
//! A case loads the operands of one instruction from `%memory`, runs a copy of it, and stores its results there.
//! What its references point to is in `%memory` too. The scalar back end compiles and checks this function, so the
//! instruction means what it always does, with its traps, its externs and the arena.

use coro_abi::Interface;
use hashbrown::HashMap;
use xir_analysis::places::Places;
use xir_core::{
    Block, FuncKind, Function, Inst, Module, Op, Pos, Scalar, Shape, Switch, Term, Trap, TrapKind, Type,
    Value,
};

use crate::Error;
use crate::memory::{Rows, Site, Transfer};

/// The name of the scalar entry that does a [`Site::Scalar`] for one lane.
pub const HELPER: &str = "lanes.helper";

/// The most words that are copied for one lane at one site. Past that, copying would outweigh the program.
const WORDS: u32 = 2048;

/// The size of the helper's `%memory`.
pub const HELPER_BYTES: usize = 4 * WORDS as usize;

/// An instruction, or a `throw`.
#[derive(Clone, Copy)]
pub(crate) enum Work<'a> {
    Op(&'a Op),
    Throw(Value),
}

/// The routine that holds some work.
pub(crate) struct Source<'a> {
    pub(crate) func: &'a Function,
    pub(crate) places: &'a Places,
    /// The rows of each root.
    pub(crate) roots: &'a HashMap<Value, Rows>,
}

/// One site's case, while it is built.
pub(crate) struct Case {
    block: Block,
    what: String,
    /// The scalars that it takes. Each has two words, and the results then take their places.
    pub(crate) inputs: Vec<Value>,
    /// How many words that is.
    pub(crate) words: u32,
    transfers: Vec<Transfer>,
}

pub(crate) struct Helper {
    module: Module,
    func: Function,
    cases: Vec<(u64, Block)>,
    sites: Vec<Site>,
    traps: HashMap<Trap, u32>,
}

impl Helper {
    /// A helper for `routines`, which will be added to `module`.
    pub(crate) fn new(mut module: Module, routines: &Module, interface: &Interface) -> Result<Self, Error> {
        if module.func(HELPER).is_some() {
            return Err(Error::Unsuited("it has a function with the name of the lane-by-lane entry"));
        }
        module.shapes = routines.shapes.clone();
        let step = module.func(interface.step()).ok_or(Error::Input)?;
        let mut params: Vec<_> = module.funcs[step].param_types().collect();
        params[0] = Type::Ref(module.shapes.array((4 * WORDS).into(), Scalar::I8).expect("a small array"));
        let mut func = Function::new(HELPER, FuncKind::Fn, &params, &[Scalar::I32]);
        func.add_block();
        Ok(Self { module, func, cases: Vec::new(), sites: Vec::new(), traps: HashMap::new() })
    }

    /// The number of a site for `trap`.
    pub(crate) fn trap(&mut self, trap: Trap) -> u32 {
        *self.traps.entry(trap).or_insert_with(|| {
            self.sites.push(Site::Trap(trap));
            self.sites.len() as u32 - 1
        })
    }

    /// Builds the case for `work`.
    pub(crate) fn case(
        &mut self,
        source: &Source<'_>,
        work: Work<'_>,
        pos: Option<Pos>,
    ) -> Result<Case, Error> {
        let Source { func, places, roots } = *source;
        let (mut operands, mut results) = (Vec::new(), &[][..]);
        let what = match work {
            Work::Op(op) => {
                op.each_use(|value| operands.push(value));
                results = op.defs();
                let callee = op.as_call().map(|site| self.module.name_of(site.callee));
                let callee = callee.map(|name| name.rsplit_once(".lanes.").map_or(name, |(inner, _)| inner));
                callee.map_or_else(|| op.name().into(), |name| format!("call @{name}"))
            }
            Work::Throw(value) => {
                operands.push(value);
                "throw".into()
            }
        };
        let indices = operands.iter().flat_map(|&value| places.path(value)).map(|step| step.index);
        let is_input =
            |&value: &Value| func.values.scalar(value).is_some() && func.values.constant(value).is_none();
        let inputs: Vec<_> = operands.iter().copied().chain(indices).filter(is_input).collect();
        let words = 2 * inputs.len().max(results.len()) as u32;
        let block = self.func.add_block();

        // References with one root may overlap, so they share one copy of all the bytes between them.
        let mut hulls: Vec<(Value, u32, u32)> = Vec::new();
        for place in operands.iter().filter_map(|&value| places.get(value)) {
            let (start, end) = (place.extent().start / 8 * 8, place.extent().end);
            match hulls.iter_mut().find(|hull| hull.0 == place.root) {
                Some(hull) => *hull = (hull.0, hull.1.min(start), hull.2.max(end)),
                None => hulls.push((place.root, start, end)),
            }
        }
        let (mut transfers, mut origins, mut end) = (Vec::new(), HashMap::new(), words);
        for (root, from, to) in hulls {
            let rows = roots[&root].plus(from / 4);
            let start = end.next_multiple_of(2);
            end = start + (to - from).div_ceil(4);
            transfers.push(Transfer { rows, words: start..end });
            origins.insert(root, (4 * start).wrapping_sub(from));
        }
        if end > WORDS {
            return Err(Error::Unsuited("it passes large arrays to code that has no vector form"));
        }

        let mut copies = HashMap::new();
        for (&input, at) in inputs.iter().zip(0..) {
            let ty = func.values.scalar(input).expect("inputs are scalars");
            let (ptr, dst) =
                (self.view(block, self.func.params[0], 8 * at, ty.into()), self.func.values.var(ty));
            self.func.blocks[block].insts.push(Op::Load { dst, ptr }.into());
            copies.insert(input, dst);
        }
        let buffers = |func: &Function| -> Vec<_> {
            func.params.iter().copied().filter(|&param| func.values.ty(param).element().is_some()).collect()
        };
        copies.extend(buffers(func).into_iter().zip(buffers(&self.func)));
        for &operand in &operands {
            if let Some(literal) = func.values.constant(operand) {
                copies.insert(operand, self.func.values.literal(literal));
            } else if let Some(place) = places.get(operand) {
                let copy = self.reference(block, source, operand, origins[&place.root], &copies);
                copies.insert(operand, copy);
            }
        }

        self.func.blocks[block].term_pos = pos;
        self.func.blocks[block].term = match work {
            Work::Throw(value) => Term::Throw(copies[&value]),
            Work::Op(op) => {
                let mut op = op.clone();
                op.map_uses(|value| copies[&value]);
                op.defs_mut().iter_mut().for_each(|def| *def = self.func.values.var(func.values.ty(*def)));
                let results = op.defs().to_vec();
                self.func.blocks[block].insts.push(Inst::new(op, pos));
                for (value, at) in results.into_iter().zip(0..) {
                    let ty = self.func.values.scalar(value).expect("only scalars are computed lane by lane");
                    let ptr = self.view(block, self.func.params[0], 8 * at, ty.into());
                    self.func.blocks[block].insts.push(Op::Store { ptr, value }.into());
                }
                Term::Ret([self.func.values.literal(0_i32)].into_iter().collect())
            }
        };
        Ok(Case { block, what, inputs, words, transfers })
    }

    /// The number of a site for `case`, whose inputs and results are in the `rows`.
    pub(crate) fn site(&mut self, mut case: Case, rows: Rows) -> u32 {
        case.transfers.push(Transfer { rows, words: 0..case.words });
        self.cases.push((self.sites.len() as u64, case.block));
        self.sites.push(Site::Scalar { what: case.what, transfers: case.transfers });
        self.sites.len() as u32 - 1
    }

    fn view(&mut self, block: Block, base: Value, offset: u32, shape: Shape) -> Value {
        let dst = self.func.values.var(Type::Ref(shape));
        self.func.blocks[block].insts.push(Op::View { offset, dst, base }.into());
        dst
    }

    /// Derives `value` again, in a copy of its root whose byte 0 would be at `origin`.
    fn reference(
        &mut self,
        block: Block,
        source: &Source<'_>,
        value: Value,
        origin: u32,
        copies: &HashMap<Value, Value>,
    ) -> Value {
        let place = |value| source.places.get(value).expect("it is a reference");
        let (mut base, mut origin) = (self.func.params[0], origin);
        for step in source.places.path(value).collect::<Vec<_>>().into_iter().rev() {
            let array = place(step.array);
            let array_copy = self.view(block, base, origin.wrapping_add(array.offset), array.shape);
            let element = self.module.shapes.data(array.shape).parts()[0];
            let index = match source.func.values.constant(step.index) {
                Some(literal) => self.func.values.literal(literal),
                None => copies[&step.index],
            };
            (base, origin) = (self.func.values.var(Type::Ref(element)), 0);
            self.func.blocks[block].insts.push(Op::Gep { dst: base, base: array_copy, index }.into());
        }
        self.view(block, base, origin.wrapping_add(place(value).offset), place(value).shape)
    }

    /// The module with the function added, and the sites.
    pub(crate) fn finish(mut self) -> (Module, Vec<Site>) {
        let unknown = self.func.add_block();
        self.func.blocks[unknown].term = Term::Trap(TrapKind::Frame, 0);
        let cases = self.cases.into_iter().map(|(site, block)| (site, block.into()));
        self.func.blocks[Block::ENTRY].term =
            Term::Switch(Switch::new(self.func.params[1], unknown.into(), cases));
        self.module.funcs.push(self.func);
        (self.module, self.sites)
    }
}
