//! Runs a program as written and after splitting, and compares all that a host can see.

use coro_analysis::{Certificate, Owner};
use coro_split::{Options, Split};
use frame_layout::{Boundary, Interface, Layout, Storage, TokenInfo};
use xir_core::host::{Arg, Fault, Host, Link, Memory};
use xir_core::{Access, Const, Func, FuncKind, Module, Scalar, TrapKind, Type, Verified};
use xir_gen::{Argument, Program, Recorder};
use xir_interp::{Event, Interpreter};

/// A run is cut short after this many suspensions.
const PATIENCE: usize = 400;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Trace {
    /// Each token that the host saw, with its exports.
    pub(crate) suspensions: Vec<(String, Vec<Const>)>,
    pub(crate) hidden: usize,
    /// `None` if the run was cut short.
    pub(crate) outcome: Option<Result<Vec<Const>, TrapKind>>,
    calls: Vec<(String, Vec<Const>)>,
    buffers: Vec<Vec<u8>>,
}

/// A program through every stage before splitting.
pub(crate) struct Subject {
    pub(crate) program: Program,
    root: Func,
    pub(crate) certificate: Certificate,
    pub(crate) layout: Layout,
}

/// The options for a tile of `lanes` frames, or for AoS if that is 0.
pub(crate) fn options(lanes: u32, fused: bool) -> Options {
    let mut options = Options::default();
    options.storage = if lanes == 0 { Storage::Aos } else { Storage::Soa { lanes } };
    (options.fused, options.count) = (fused, true);
    options
}

impl Subject {
    pub(crate) fn new(
        program: Program,
        root: &str,
        analysis: &coro_analysis::Options,
    ) -> Result<Self, coro_analysis::Error> {
        let (module, root) = (&program.module, program.module.func(root).unwrap());
        let certificate = coro_analysis::analyze(module, root, analysis)?;
        let layout = frame_layout::layout(module, &certificate, &Default::default()).unwrap();
        frame_layout::check(module, &certificate, &layout).unwrap();
        Ok(Self { program, root, certificate, layout })
    }

    /// `text` without its first line, and with integers for the root's parameters.
    pub(crate) fn parse(text: &str, args: &[i64]) -> Self {
        let module = Module::parse(&format!("xir 1\n{text}")).unwrap();
        let types = module.funcs[module.func("main").unwrap()].param_types();
        let arg = |(ty, &bits): (Type, &i64)| Argument::Scalar(Const::new(ty.scalar().unwrap(), bits as u64));
        let args = types.zip(args).map(arg).collect();
        Self::new(Program { module, args }, "main", &Default::default()).unwrap()
    }

    pub(crate) fn split(&self, options: &Options) -> Split {
        let split =
            coro_split::split(&self.program.module, &self.certificate, &self.layout, options).unwrap();
        coro_split::check(&self.certificate, &split).unwrap();
        split
    }

    /// Holds AoS, SoA and fused code against the source, with every dead bit of the frame poisoned.
    pub(crate) fn agrees(&self, seed: u64) -> Trace {
        let (mut rng, expected) = (fastrand::Rng::with_seed(seed), self.source());
        for lanes in [0, 3] {
            let split = self.split(&options(lanes, false));
            assert_eq!(
                self.run(&split, |token, frame| poison(token, frame, &mut rng)),
                expected,
                "{lanes} lanes"
            );
        }
        let mut options = options(rng.u32(..2) * 2, true);
        let watched = self.program.module.tokens.values().filter(|_| seed % 2 == 1 && rng.bool());
        options.visible = watched.cloned().collect();
        let split = self.split(&options);
        if expected.outcome.is_some() {
            let (interface, mut fused) = (split.interface(), expected.clone());
            fused.suspensions.retain(|(name, _)| {
                let number = interface.token_number(name).unwrap();
                let handled = !interface.token(number).unwrap().extensions().is_empty()
                    || interface.boundaries().iter().any(|boundary| boundary.token() == number);
                handled || options.visible.contains(name)
            });
            fused.hidden = expected.suspensions.len() - fused.suspensions.len();
            assert_eq!(self.run(&split, |token, frame| poison(token, frame, &mut rng)), fused, "fused");
        }
        expected
    }

    /// The same program with everything resident that is stored.
    pub(crate) fn resident(self) -> Self {
        let (module, mut options) = (&self.program.module, frame_layout::Options::default());
        options.all_resident = true;
        let layout = frame_layout::layout(module, &self.certificate, &options).unwrap();
        frame_layout::check(module, &self.certificate, &layout).unwrap();
        Self { layout, ..self }
    }

    /// Verifies the module after each pass of `coro-prepare`, and holds its run against the source's.
    pub(crate) fn each_pass_agrees(&self) {
        let (source, expected) = (&self.program.module, self.source());
        let (interface, mut last) = (self.layout.interface(Storage::Aos, false).unwrap(), None);
        let observe = |pass: coro_prepare::Pass, module: Verified| {
            if last.replace(module.seal()) == Some(module.seal()) {
                return;
            }
            let mut module = module.into_module();
            for (id, func) in source.funcs.iter().filter(|(_, func)| func.kind == FuncKind::Fn) {
                module.funcs[id] = func.clone();
            }
            let trace = self.interpret(&module.verify().unwrap(), interface.boundaries(), |_| {});
            assert_eq!(trace, expected, "after `{}`", pass.name());
        };
        coro_prepare::prepare_observed(&self.certificate, observe).unwrap();
    }

    /// Runs the source. Every transition that it takes must be certified.
    fn source(&self) -> Trace {
        self.interpret(&self.program.module, &[], |event| {
            if let Event::Suspended { from, token, .. } | Event::Transferred { from, token, .. } = event {
                let ways = self.certificate.transitions_from(from.map_or(Owner::Entry, Owner::Token));
                assert!(ways.iter().any(|way| way.to == token), "{event:?} is not certified");
            }
        })
    }

    /// Runs the root of `module`, which is not split, and shows each event to `see`.
    fn interpret(&self, module: &Verified, boundaries: &[Boundary], see: impl Fn(Event)) -> Trace {
        let host = Boundaries { recorder: Recorder::default(), all: boundaries, links: Vec::new() };
        let (mut interpreter, mut trace) = (Interpreter::new(module, host), Trace::default());
        let mut buffers = self.program.buffers();
        let mut instance = interpreter.start(self.root, &self.program.bind(&mut buffers)).unwrap();
        while trace.outcome.is_none() && trace.suspensions.len() < PATIENCE {
            match interpreter.step(&mut instance).inspect(|&event| see(event)) {
                Ok(Event::Suspended { token, .. }) => {
                    let exports = instance.exports().map(|export| export.1).collect();
                    trace.suspensions.push((module.tokens[token].clone(), exports));
                }
                Ok(Event::Transferred { .. }) => {}
                Ok(_) => trace.outcome = Some(Ok(instance.results().to_vec())),
                Err(fault) => trace.outcome = Some(Err(fault.trap().unwrap().kind)),
            }
        }
        let calls = interpreter.host().recorder.log().to_vec();
        Trace { calls, buffers: buffers.iter().map(|buffer| buffer.bytes().to_vec()).collect(), ..trace }
    }

    /// Runs `split`. At each suspension, `tamper` gets the bare frame, which then moves to a new tile and lane.
    pub(crate) fn run(&self, split: &Split, mut tamper: impl FnMut(&TokenInfo, &mut [u8])) -> Trace {
        let (module, interface, mut buffers) = (split.module(), split.interface(), self.program.buffers());
        let host =
            Boundaries { recorder: Recorder::default(), all: interface.boundaries(), links: Vec::new() };
        let (mut interpreter, mut trace) = (Interpreter::new(module, host), Trace::default());
        let (mut frame, mut out) = (vec![0xa5; interface.frame_bytes()], vec![0; interface.out_words() * 8]);
        let (mut entry, mut own) = (module.func(interface.start()).unwrap(), self.program.bind(&mut buffers));
        let step = module.func(interface.step()).unwrap();
        let word = |out: &[u8], at: usize| u64::from_le_bytes(*out[at * 8..].first_chunk().unwrap());
        while trace.outcome.is_none() && trace.suspensions.len() < PATIENCE {
            let (mut tile, lane) =
                (vec![0xee; interface.tile_bytes()], trace.suspensions.len() % interface.lanes());
            interface.insert(&mut tile, lane, &frame);
            if let Some(token) = interface.token(interface.waiting_at(&tile, lane)).filter(|_| entry == step)
            {
                handle(&mut interpreter.host().recorder, token, &mut tile, lane);
            }
            let context =
                [Arg::Ref(Memory::new(&mut tile)), (lane as i64).into(), Arg::Ref(Memory::new(&mut out))];
            let status =
                interpreter.call(entry, &[&context[..], &own].concat()).map(|results| results[0].bits());
            match status.map(|status| interface.token(status as u32).ok_or(status)) {
                Ok(Ok(token)) => {
                    assert_eq!(interface.token(interface.waiting_at(&tile, lane)), Some(token));
                    let exports = token.exports().iter().map(|export| export.field().read(&tile, lane));
                    trace.suspensions.push((token.name().into(), exports.collect()));
                    interface.extract(&tile, lane, &mut frame);
                    tamper(token, &mut frame);
                }
                Ok(Err(status)) => {
                    assert_eq!((status, interface.waiting_at(&tile, lane)), (0, 0));
                    let results = interface.results().iter().enumerate();
                    trace.outcome =
                        Some(Ok(results.map(|(at, &ty)| Const::new(ty, word(&out, at))).collect()));
                }
                Err(fault) => trace.outcome = Some(Err(fault.trap().unwrap().kind)),
            }
            assert_others_untouched(interface, &mut tile, lane);
            own.retain(|arg| arg.scalar().is_none());
            entry = step;
        }
        trace.hidden = interface.counter().map_or(0, |at| word(&out, at) as usize);
        let calls = interpreter.host().recorder.log().to_vec();
        Trace { calls, buffers: buffers.iter().map(|buffer| buffer.bytes().to_vec()).collect(), ..trace }
    }
}

fn assert_others_untouched(interface: &Interface, tile: &mut [u8], lane: usize) {
    interface.insert(tile, lane, &vec![0xee; interface.frame_bytes()]);
    assert!(tile.iter().all(|&byte| byte == 0xee), "another lane was written");
}

/// Sets every bit of `frame` that is dead at `token` at random.
fn poison(token: &TokenInfo, frame: &mut [u8], rng: &mut fastrand::Rng) {
    let mut noise: Vec<u8> = frame.iter().map(|_| rng.u8(..)).collect();
    token.live_bits().iter().cloned().flatten().for_each(|bit| noise[bit as usize / 8] &= !(1 << (bit % 8)));
    frame.iter_mut().zip(noise).for_each(|(byte, noise)| *byte ^= noise);
}

fn handle(recorder: &mut Recorder, token: &TokenInfo, tile: &mut [u8], lane: usize) {
    for ext in token.extensions() {
        let seen = |bound: &frame_layout::Binding| match bound.access().reads() {
            true => bound.field().read(tile, lane),
            false => Const::new(bound.field().ty(), 0),
        };
        let mut values: Vec<_> = ext.bindings().iter().map(seen).collect();
        let link = recorder.link_handler(ext.name(), &[]).unwrap();
        recorder.handle(link, &mut values).unwrap();
        let written = ext.bindings().iter().zip(values).filter(|(bound, _)| bound.access().writes());
        written.for_each(|(bound, value)| bound.field().write(tile, lane, value));
    }
}

/// Turns the calls of generated externs back into `boundary` handlers.
struct Boundaries<'a> {
    recorder: Recorder,
    all: &'a [Boundary],
    /// Each of those that has been linked, with the recorder's link.
    links: Vec<(Link, &'a Boundary)>,
}

impl Host for Boundaries<'_> {
    fn link_extern(&mut self, name: &str, _: &[Type], _: &[Scalar]) -> Option<Link> {
        let boundary = self.all.iter().find(|boundary| boundary.symbol() == name);
        let link = self.recorder.link_handler(boundary.map_or(name, Boundary::name), &[])?;
        self.links.extend(boundary.map(|boundary| (link, boundary)));
        Some(link)
    }

    fn link_handler(&mut self, name: &str, bindings: &[(Access, Scalar)]) -> Option<Link> {
        self.recorder.link_handler(name, bindings)
    }

    fn handle(&mut self, link: Link, values: &mut [Const]) -> Result<(), Fault> {
        self.recorder.handle(link, values)
    }

    fn call(&mut self, link: Link, args: &[Arg<'_>], results: &mut [Const]) -> Result<(), Fault> {
        let Some(&(_, boundary)) = self.links.iter().find(|linked| linked.0 == link) else {
            return self.recorder.call(link, args, results);
        };
        let mut args = args.iter().filter_map(|arg| arg.scalar());
        let seen = |&(access, ty): &(Access, _)| {
            if access.reads() { args.next().unwrap() } else { Const::new(ty, 0) }
        };
        let mut values: Vec<_> = boundary.bindings().iter().map(seen).collect();
        self.recorder.handle(link, &mut values)?;
        let written = values.into_iter().zip(boundary.bindings()).filter(|(_, bound)| bound.0.writes());
        results.iter_mut().zip(written).for_each(|(result, (value, _))| *result = value);
        Ok(())
    }
}
