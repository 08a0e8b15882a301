//! A host that was written against release 0.1.0. It must build as it is, so do not update it.

use std::error::Error;
use std::fmt::Write;
use std::ops::ControlFlow;

use frame_layout::{Field, Interface, Storage};
use xirc::runtime::schedule::{Batch, Supervisor, Waves, wavefront};
use xirc::runtime::{Accessor, Engine, Frame, Native, Pool, Runner, Saved, Session, State};
use xirc::xir::host::{Arg, Buf, Fault, Host, Link, Registry};
use xirc::xir::{Access, Const, Module, Scalar, Type};
use xirc::{Interpreted, Options, Pipeline};

/// Orders two of everything.
#[derive(Default)]
struct Customer {
    totals: Vec<i64>,
}

impl Host for Customer {
    fn link_extern(&mut self, name: &str, _: &[Type], _: &[Scalar]) -> Option<Link> {
        (name == "tax").then_some(usize::MAX)
    }

    fn link_handler(&mut self, name: &str, _: &[(Access, Scalar)]) -> Option<Link> {
        ["Seen", "Order"].iter().position(|known| *known == name)
    }

    fn call(&mut self, _: Link, args: &[Arg<'_>], results: &mut [Const]) -> Result<(), Fault> {
        let total = args[0].scalar().ok_or_else(|| Fault::host("no scalar"))?.signed();
        results[0] = (total + total / 10).into();
        Ok(())
    }

    fn handle(&mut self, link: Link, values: &mut [Const]) -> Result<(), Fault> {
        if link == 1 {
            values[0] = 2_i64.into();
        }
        Ok(())
    }
}

impl Supervisor for Customer {
    fn returned(&mut self, _: u32, results: &[Const]) -> Result<(), Fault> {
        self.totals.push(results[0].signed());
        Ok(())
    }
}

/// An engine of the host's own, which passes everything on.
struct Wrapped<T>(T);

impl<E: Engine> Engine for Wrapped<E> {
    type Runner<'a, H: Host + 'a>
        = Wrapped<E::Runner<'a, H>>
    where
        E: 'a;

    fn interface(&self) -> &Interface {
        self.0.interface()
    }

    fn bind<'a, H: Host + 'a>(&'a self, buffers: &[Buf<'a>], host: H) -> Result<Self::Runner<'a, H>, Fault> {
        self.0.bind(buffers, host).map(Wrapped)
    }
}

impl<R: Runner> Runner for Wrapped<R> {
    type Host = R::Host;

    fn start(&mut self, tile: &mut [u8], lane: usize, scalars: &[Const]) -> Result<u32, Fault> {
        self.0.start(tile, lane, scalars)
    }

    fn step(&mut self, tile: &mut [u8], lane: usize) -> Result<u32, Fault> {
        self.0.step(tile, lane)
    }

    fn out(&self) -> &[u64] {
        self.0.out()
    }

    fn host(&mut self) -> &mut R::Host {
        self.0.host()
    }
}

/// Runs the shop in several ways, and tells what happened.
pub(super) fn run() -> Result<String, Box<dyn Error>> {
    let (source, mut log) = (Module::parse(include_str!("shop.xir"))?, String::new());
    let mut options = Options::default();
    options.split.storage = Storage::Soa { lanes: 4 };
    let mut pipeline = Pipeline::new(options);
    let (split, interface) = pipeline.split(&source)?.split.into_parts();
    let code = pipeline.machine_code(split.clone(), &[interface.start(), interface.step()])?;
    assert!(x64_object::object(&code.checked, &interface, "shop")?.header().contains("shop_step"));
    let engine = Wrapped(Native::map(code.checked, interface.clone())?);
    let mut prices = [30_i64, 70];
    let buffers = [Buf::new(&mut prices)];

    // Step once in the host's own bytes, and save.
    let price = Accessor::<i64>::export(&interface, "Offer", "price")?;
    let mut tile = vec![0; interface.tile_bytes()];
    let mut frame = Frame::new(&interface, &mut tile, 3)?;
    match Session::new(&engine, &buffers, Customer::default())?.start(&mut frame, &[0.into()])? {
        State::Suspended(token) => {
            writeln!(log, "{} {:?}", interface.tokens()[token as usize - 1].name(), frame.get(&price))?
        }
        State::Returned => writeln!(log, "returned")?,
    }
    let file = Saved::new(source.seal(), &split, &frame)?.to_bytes();
    let field: &Field = interface.tokens()[0].export("price").ok_or("no export")?;
    writeln!(log, "field {}", field.read(&tile, 3))?;

    // Go on in the interpreter, with closures and no extern.
    let saved = Saved::from_bytes(&file)?;
    saved.check(source.seal(), "main")?;
    let interpreted = Interpreted::new(saved.module().clone(), saved.interface().clone())?;
    let mut pool = Pool::new(saved.interface(), 1)?;
    saved.restore(&mut pool.frame(0))?;
    let closures = Registry::new().handler("Seen", |_| Ok(())).handler("Order", |_| Ok(()));
    let ended =
        Session::new(&interpreted, &buffers, closures)?.run(&mut pool.frame(0), None, |_, frame, _| {
            frame
                .exports()
                .try_for_each(|(name, value)| writeln!(log, "{name} {value}"))
                .map_err(Fault::host)?;
            Ok(ControlFlow::Continue(()))
        });
    if let Err(Fault::NoExtern(name)) = ended {
        writeln!(log, "missing {name}")?;
    }

    let (scalars, mut customer) = ([0.into()], Customer::default());
    let report = wavefront(&engine, &Batch::new(0..3, &scalars, &buffers), &Waves::default(), &mut customer);
    writeln!(log, "{} suspensions, {:?}", report.into_result()?, customer.totals)?;
    Ok(log)
}
