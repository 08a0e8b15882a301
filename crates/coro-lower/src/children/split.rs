//! Splits a child, and emits the code that starts and steps it in a given frame.

use coro_abi::{Field, Interface};
use hashbrown::HashMap;
use xir_core::Scalar::{Bool, I8, I16, I32, I64};
use xir_core::cfg::CalleeSet;
use xir_core::{BinOp, CmpOp, Func, Protocol, Shape, StepKind, Suspend, Term, Type, Value};

use super::stubs::{invalid_block, ret_valid};
use crate::buffers::{Buffers, Role};
use crate::code::Code;
use crate::program::Program;
use crate::unit::{self, Port, Stepper, Unit};
use crate::{Error, Splitter};

/// A child as plain functions over its frame.
pub(crate) struct Child {
    /// The child's coro with its buffers bound: the entries take its parameters.
    bound: Func,
    start: Func,
    step: Func,
    protocol: Protocol,
    port: Port,
    has_port: bool,
    /// Whether its results start with those of a `try`.
    returns_throws: bool,
    /// Whether it can throw when nothing is thrown into it.
    throws: bool,
    token: Field,
}

/// The children that have been split, by their coros.
pub(crate) struct Children<'a> {
    splitter: &'a mut dyn Splitter,
    pub(crate) buffers: Buffers,
    /// Whether the module has a `raise`.
    pub(crate) raises: bool,
    split: HashMap<Func, Child>,
    /// The coros in the order in which they were split.
    pub(crate) order: Vec<Func>,
    /// The type of each one's frame, as integers of its alignment.
    pub(crate) frames: HashMap<Func, Shape>,
}

impl<'a> Children<'a> {
    pub(crate) fn new(splitter: &'a mut dyn Splitter, buffers: Buffers, raises: bool) -> Self {
        Self { splitter, buffers, raises, split: HashMap::new(), order: Vec::new(), frames: HashMap::new() }
    }

    pub(crate) fn splitter(&mut self) -> &mut dyn Splitter {
        self.splitter
    }

    /// Splits `coro`, unless that has been done. It calls through no table, and the children in its slots are split.
    pub(crate) fn split(
        &mut self,
        program: &mut Program,
        coro: Func,
        throwers: &CalleeSet,
    ) -> Result<(), Error> {
        if self.split.contains_key(&coro) {
            return Ok(());
        }
        let bound = self.buffers.bind(program, coro);
        let func = &program.module.funcs[coro];
        let (name, protocol, port) = (func.name.clone(), func.protocol(), Port::new(func));
        let mut unit = Unit::extract(program, bound, &self.frames, throwers)?;
        add_initial_suspension(&mut unit.program);
        let port_type = Type::Ref(port.shape(&mut unit.program.module.shapes)?);
        let lowering = unit::lower(
            &mut unit.program,
            Stepper::Parent { raises: self.raises },
            port_type,
            &unit.throwers,
        );

        let module = std::mem::take(&mut unit.program.module).verify()?;
        let failed = |cause| Error::Child { name: name.clone(), cause };
        let (module, interface) = self.splitter.split_child(&module, unit.program.root).map_err(failed)?;
        let missing = || failed("its split module lacks the entries that its interface names".into());
        let entries =
            module.func(interface.start()).zip(module.func(interface.step())).ok_or_else(missing)?;
        let ids = unit.import(program, module.into_module(), &name)?;
        let [start, step] = [entries.0, entries.1].map(|entry| ids[entry.as_u32() as usize]);

        self.order.push(coro);
        self.frames.insert(coro, frame_shape(program, &interface)?);
        let unit::Lowering { has_port, returns_throws, .. } = lowering;
        let (throws, token) = (throwers.contains(coro), *interface.token_field());
        self.split.insert(
            coro,
            Child { bound, start, step, protocol, port, has_port, returns_throws, throws, token },
        );
        Ok(())
    }

    /// What starting and stepping `coro` will need, if it has been split.
    pub(crate) fn functions(&self, coro: Func) -> impl Iterator<Item = Func> {
        self.split.get(&coro).into_iter().flat_map(|child| [child.bound, child.start, child.step])
    }

    /// Whether continuing `coro` in this way can throw.
    pub(crate) fn throws(&self, coro: Func, kind: StepKind) -> bool {
        let child = &self.split[&coro];
        child.returns_throws && (child.throws || kind == StepKind::Raise)
    }

    /// Emits `start frame(args)`.
    pub(crate) fn start(
        &self,
        code: &mut Code<'_>,
        coro: Func,
        frame: Value,
        args: &[Value],
    ) -> Result<(), Error> {
        let child = &self.split[&coro];
        let is_passed = |&(at, _): &(usize, Value)| !matches!(self.buffers.role(coro, at), Role::Tagged(_));
        let args = args.iter().copied().enumerate().filter(is_passed).map(|(_, arg)| arg);
        let port = child.new_port(code)?;
        child.enter(code, child.start, frame, args.collect(), port);
        Ok(())
    }

    /// Emits the rest of a stub that continues `frame` with `args`, given the remembered `buffers`.
    pub(crate) fn step(
        &self,
        code: &mut Code<'_>,
        (coro, kind): (Func, StepKind),
        frame: Value,
        args: &[Value],
        buffers: &[Value],
    ) -> Result<(), Error> {
        let child = &self.split[&coro];
        let (finished, invalid) = (child.is_finished(code, frame), invalid_block(code));
        code.exit_if(finished, invalid);

        let port = child.new_port(code)?;
        if kind == StepKind::Raise {
            code.write_words(port, Port::THREW, [true]);
            code.write_words(port, Port::THROWN, [args[0]]);
        } else {
            code.write_words(port, child.port.sent(), args[..child.protocol.takes.len()].iter().copied());
        }
        let params = 0..code.program.module.funcs[child.bound].params.len();
        let buffers = params.filter_map(|at| self.buffers.pick(child.bound, at, buffers)).collect();
        let (token, out) = child.enter(code, child.step, frame, buffers, port);

        // The port and the results start as zeros, and the child writes only those that apply.
        if self.throws(coro, kind) {
            let caught = code.read_words(out, 0, &[Bool, I64]);
            let throw = code.aside("throw", |code| code.end(Term::Throw(caught[1])));
            code.exit_if(caught[0], throw);
        }
        let mut results = vec![code.compare(CmpOp::Ne, token, 0)];
        results.extend(code.read_words(port, Port::YIELDED, &child.protocol.yields));
        results.extend(code.read_words(out, 2 * u32::from(child.returns_throws), &child.protocol.results));
        ret_valid(code, results);
        Ok(())
    }
}

impl Child {
    fn new_port(&self, code: &mut Code<'_>) -> Result<Value, Error> {
        let shape = self.port.shape(&mut code.program.module.shapes)?;
        Ok(code.alloca(shape))
    }

    /// Calls one of its entries, and gives the token's number and the place of the results.
    fn enter(
        &self,
        code: &mut Code<'_>,
        entry: Func,
        frame: Value,
        args: Vec<Value>,
        port: Value,
    ) -> (Value, Value) {
        let func = &code.program.module.funcs[entry];
        let [tile, out] =
            [0, 2].map(|at| func.values.ty(func.params[at]).pointee().expect("an entry takes two refs"));
        let mut all = vec![code.view(frame, 0, tile), code.typed(I64, 0), code.alloca(out)];
        let out = all[2];
        all.extend(args.into_iter().chain(self.has_port.then_some(port)));
        (code.call(entry, all)[0], out)
    }

    fn is_finished(&self, code: &mut Code<'_>, frame: Value) -> Value {
        let (offset, shift, bits) =
            (self.token.offset(0).unwrap_or(0) as u32, self.token.shift(), self.token.bits());
        let ty = [I8, I16, I32].into_iter().find(|ty| shift + bits <= ty.bits()).unwrap_or(I64);
        let mut word = code.load_at(frame, offset, ty);
        if bits < ty.bits() {
            word = code.binary(BinOp::And, word, crate::code::Operand::Number(((1 << bits) - 1) << shift));
        }
        code.compare(CmpOp::Eq, word, 0)
    }
}

/// Gives the program a new root that suspends before it calls the old one, since starting a child runs nothing.
fn add_initial_suspension(program: &mut Program) {
    let (body, name) = (program.root, program.fresh_name("Start"));
    let token = program.module.tokens.push(name);
    let mut code = program.add_like(body.into(), "child", &program.operand_types(body.into()));
    code.name_params_as(body);
    let first_step = code.aside("first_step", |code| code.tail_call(body, code.params()));
    code.data(first_step).resume = Some(token);
    code.end(Term::Suspend(Box::new(Suspend::new(token, first_step))));
    program.root = code.id;
}

fn frame_shape(program: &mut Program, interface: &Interface) -> Result<Shape, Error> {
    let unit =
        [I8, I16, I32].into_iter().find(|ty| ty.size() as usize >= interface.frame_align()).unwrap_or(I64);
    Ok(program.module.shapes.array((interface.frame_bytes() as u64).div_ceil(unit.size().into()), unit)?)
}
