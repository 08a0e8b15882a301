//! Compiling for each way to run, and comparing a batch with `serial`.

use std::collections::BTreeMap;
use std::io::Write;
use std::ops::Range;
use std::sync::Once;

use xir_gen::Recorder;
use xirc::runtime::schedule::{self, Batch, LaneUse, Supervisor};
use xirc::runtime::{Frame, Isa, Lanes, Native};
use xirc::xir::host::{Arg, Buffer, Fault, Host, Link};
use xirc::xir::{Access, Const, Module, Scalar, Type, Verified};
use xirc::{Options, Pipeline, VectorCode};

pub(crate) const SETS: [Isa; 2] = [Isa::Avx2, Isa::Avx512];

/// A module whose lines may also be separated by `|`.
pub(crate) fn parse(text: &str) -> Verified {
    Module::parse(&format!("xir 2\n{}", text.replace('|', "\n"))).unwrap_or_else(|error| panic!("{error}"))
}

/// `source` for each instruction set in the emulator, and on the processor for each that it has. Each has a name.
pub(crate) fn compile(source: &Verified, compact: Option<bool>) -> Vec<(String, Lanes)> {
    let mut options = Options::default();
    options.lanes.compact = compact;
    let mut pipeline = Pipeline::new(options);
    let (split, interface) = pipeline.split(source).unwrap().split.into_parts();
    let mut ways = Vec::new();
    for isa in SETS {
        let code = pipeline.vector_code(split.clone(), interface.clone(), isa);
        let VectorCode { vector, scalar, .. } = code.unwrap_or_else(|error| panic!("{isa}: {error}"));
        let vector = vector.unwrap();
        if Lanes::supports(isa) {
            let scalar = Native::map(scalar.executable().code().clone(), interface.clone()).unwrap();
            ways.push((format!("{isa}"), Lanes::map(scalar, vector.clone()).unwrap()));
        } else {
            // The test harness would swallow `eprintln!`.
            static SAID: [Once; 2] = [Once::new(), Once::new()];
            let say = || {
                writeln!(
                    std::io::stderr(),
                    "left out: {isa} on the processor, which lacks it; it is emulated"
                )
            };
            SAID[usize::from(isa == Isa::Avx512)].call_once(|| say().unwrap());
        }
        ways.push((
            format!("emulated {isa}"),
            Lanes::emulate(scalar, vector, crate::emulator::emulate).unwrap(),
        ));
    }
    ways
}

pub(crate) fn buffer(ty: Scalar, bits: impl IntoIterator<Item = u64>) -> Buffer {
    let bits: Vec<_> = bits.into_iter().collect();
    let mut buffer = Buffer::zeroed(ty, bits.len() as u64).unwrap();
    let shared = buffer.share();
    (0..).zip(bits).for_each(|(at, bits)| shared.set(at, Const::new(ty, bits)).unwrap());
    buffer
}

/// What one instance showed its host.
#[derive(Clone, Default)]
struct Seen {
    recorder: Recorder,
    suspensions: Vec<String>,
    results: Option<Vec<Const>>,
}

/// A host that keeps each instance apart. Its extern `@instance` gives the instance's number.
struct Witness<'a> {
    job: &'a Job,
    linked: Recorder,
    seen: BTreeMap<u32, Seen>,
    current: u32,
}

const INSTANCE: Link = Link::MAX;

impl Witness<'_> {
    fn own(&mut self) -> &mut Seen {
        self.seen
            .entry(self.current)
            .or_insert_with(|| Seen { recorder: self.linked.clone(), ..Seen::default() })
    }
}

impl Host for Witness<'_> {
    fn link_extern(&mut self, name: &str, params: &[Type], results: &[Scalar]) -> Option<Link> {
        if name == "instance" { Some(INSTANCE) } else { self.linked.link_extern(name, params, results) }
    }

    fn link_handler(&mut self, name: &str, bindings: &[(Access, Scalar)]) -> Option<Link> {
        self.linked.link_handler(name, bindings)
    }

    fn call(&mut self, link: Link, args: &[Arg<'_>], results: &mut [Const]) -> Result<(), Fault> {
        if link == INSTANCE {
            results[0] = i64::from(self.current).into();
            return Ok(());
        }
        self.own().recorder.call(link, args, results)
    }

    fn handle(&mut self, link: Link, values: &mut [Const]) -> Result<(), Fault> {
        self.own().recorder.handle(link, values)
    }
}

impl Supervisor for Witness<'_> {
    fn arguments(&mut self, instance: u32, scalars: &mut [Const]) {
        (self.job.arguments)(instance, scalars);
    }

    fn enter(&mut self, instance: u32) {
        self.current = instance;
    }

    fn watches(&self) -> bool {
        self.job.watches
    }

    fn suspended(&mut self, _: u32, frame: &mut Frame<'_>) -> Result<(), Fault> {
        if self.job.watches {
            let line = format!("{} {:?}", frame.token().unwrap().name(), frame.exports().collect::<Vec<_>>());
            self.own().suspensions.push(line);
        }
        Ok(())
    }

    fn returned(&mut self, _: u32, results: &[Const]) -> Result<(), Fault> {
        self.own().results = Some(results.to_vec());
        Ok(())
    }
}

/// A batch to compare.
pub(crate) struct Job {
    pub(crate) instances: Range<u32>,
    pub(crate) scalars: Vec<Const>,
    pub(crate) buffers: Vec<Buffer>,
    pub(crate) arguments: fn(u32, &mut [Const]),
    pub(crate) watches: bool,
}

/// How a job went. Of the instances, it has only those up to the first that faults.
pub(crate) struct Outcome {
    pub(crate) fault: Option<(u32, String)>,
    pub(crate) suspensions: u64,
    pub(crate) seen: Vec<String>,
    pub(crate) buffers: Vec<Buffer>,
    pub(crate) lanes: Option<LaneUse>,
}

impl Job {
    /// `count` instances whose first and only scalar is their number, an `i64`.
    pub(crate) fn numbered(count: u32, buffers: Vec<Buffer>) -> Self {
        let arguments = |instance: u32, scalars: &mut [Const]| scalars[0] = i64::from(instance).into();
        Self { instances: 0..count, scalars: vec![0_i64.into()], buffers, arguments, watches: false }
    }

    pub(crate) fn run(&self, program: &Lanes, on_lanes: bool) -> Outcome {
        let mut buffers = self.buffers.clone();
        let shared: Vec<_> = buffers.iter_mut().map(Buffer::share).collect();
        let batch = Batch::new(self.instances.clone(), &self.scalars, &shared);
        let mut host = Witness { job: self, linked: Recorder::default(), seen: BTreeMap::new(), current: 0 };
        let report = match on_lanes {
            true => schedule::lanes(program, &batch, &mut host),
            false => schedule::serial(program.scalar(), &batch, &mut host),
        };
        let fault = report.fault.map(|(instance, fault)| (instance, format!("{fault:?}")));
        let last = fault.as_ref().map_or(u32::MAX, |fault| fault.0);
        let show = |(number, it): (_, &Seen)| {
            format!("{number}: {:?} {:?} {:?}", it.recorder.log(), it.suspensions, it.results)
        };
        let seen = host.seen.range(..=last).map(show).collect();
        Outcome { fault, suspensions: report.suspensions, seen, buffers, lanes: report.lanes }
    }

    /// Requires each of `ways` to do what `serial` does, and gives the last outcome. Each buffer is in equal parts, one
    /// for each of `parts` instances; after a fault, only the parts of the instances up to it are compared.
    pub(crate) fn compare(&self, ways: &[(String, Lanes)], parts: usize, context: &str) -> Outcome {
        let wanted = self.run(&ways[0].1, false);
        let compare = |(way, program): &(String, Lanes)| {
            let got = self.run(program, true);
            assert_eq!(got.lanes.as_ref().unwrap().isa, Ok(program.isa().unwrap()));
            assert_eq!(got.fault, wanted.fault, "{context}, {way}");
            assert_eq!(got.seen.len(), wanted.seen.len(), "{context}, {way}");
            got.seen
                .iter()
                .zip(&wanted.seen)
                .for_each(|(got, wanted)| assert_eq!(got, wanted, "{context}, {way}"));
            assert!(wanted.fault.is_some() || got.suspensions == wanted.suspensions, "{context}, {way}");
            for (number, (got, wanted_bytes)) in got.buffers.iter().zip(&wanted.buffers).enumerate() {
                let len = got.bytes().len();
                let end = wanted.fault.as_ref().map_or(len, |fault| len / parts * (fault.0 as usize + 1));
                let differs = (0..end.min(len)).find(|&at| got.bytes()[at] != wanted_bytes.bytes()[at]);
                assert_eq!(differs, None, "a byte of buffer {number}: {context}, {way}");
            }
            got
        };
        ways.iter().map(compare).reduce(|_, last| last).unwrap()
    }
}
