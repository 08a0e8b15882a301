//! The host's side of version 2: yields, sent and thrown values, and arenas.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::path::PathBuf;

use xirc::runtime::schedule::{Batch, Supervisor, Waves, serial, wavefront};
use xirc::runtime::{Accessor, Arenas, Engine, Frame, Pool, Port, Session, State};
use xirc::xir::host::{Fault, Host, Registry};
use xirc::xir::{Const, TrapKind, Verified};

use crate::common::{ENGINES, FRAMED, SCHEDULERS, Scratch, each_engine, fixture, load, parse, xirc};

fn tally() -> PathBuf {
    fixture("formats/tally.xir")
}

fn sample() -> Verified {
    load("formats/tally.xir")
}

#[test]
fn a_session_reads_yields_sends_and_throws() -> Result<(), Fault> {
    each_engine!(&sample(), "tally", |engine| {
        let (mut session, mut pool) = (Session::new(engine, &[], ())?, Pool::new(engine.interface(), 2)?);
        session.start(&mut pool.frame(0), &[5_i64.into()])?;
        assert!(session.port().yielded().unwrap().eq([5_i64.into(), false.into()]));
        session.start(&mut pool.frame(1), &[50_i64.into()])?;
        assert_eq!((session.port().item::<i64>(0), session.port().item::<i32>(0)), (Some(50), None));

        let mut frame = pool.frame(0);
        assert!(matches!(session.send(&mut frame, &[true.into()]), Err(Fault::Mismatch(_))));
        session.send(&mut frame, &[10_i64.into()])?;
        session.resume(&mut frame)?;
        assert_eq!(session.port().item(0), Some(15_i64), "a plain resume sends zero");
        session.throw(&mut frame, 20)?;
        assert_eq!((session.port().item(0), session.port().item(1)), (Some(-5_i64), Some(true)));
        assert!(matches!(session.throw(&mut frame, 0), Err(Fault::Throw(-5))));
        assert_eq!(session.throw(&mut frame, 1).unwrap_err().trap(), Some(TrapKind::Frame.into()));

        assert_eq!(session.send(&mut pool.frame(1), &[60_i64.into()])?, State::Returned);
        assert!(session.results() == [110_i64.into()] && session.port().yielded().is_none());
    });
    Ok(())
}

#[test]
fn a_throw_that_nothing_catches_runs_the_handlers_and_finishes_the_frame() -> Result<(), Fault> {
    let source = parse("coro @main() { | s: | suspend Y, ext Wake resumed() | y: | resume Y | trap user | }");
    each_engine!(&source, |engine| {
        let (mut woken, mut pool) = (0, Pool::new(engine.interface(), 1)?);
        let mut session = Session::new(engine, &[], Registry::new().typed_handler("Wake", || woken += 1))?;
        session.start(&mut pool.frame(0), &[])?;
        assert!(matches!(session.throw(&mut pool.frame(0), 3), Err(Fault::Throw(3))));
        drop(session);
        assert!(woken == 1 && pool.frame(0).token().is_none());
    });
    Ok(())
}

/// Sends each instance a value of its own, and cancels the last at its second yield.
#[derive(Default)]
struct Feeder {
    yields: BTreeMap<u32, Vec<i64>>,
    results: BTreeMap<u32, Const>,
}

impl Host for Feeder {}

impl Supervisor for Feeder {
    fn yielded(&mut self, instance: u32, port: &mut Port<'_>) -> Result<(), Fault> {
        self.yields.entry(instance).or_default().extend(port.item::<i64>(0));
        port.send(&[(i64::from(instance % 7) * 9 + 5).into()])
    }

    fn suspended(&mut self, instance: u32, _: &mut Frame<'_>) -> Result<(), Fault> {
        if instance == 39 && self.yields[&instance].len() == 2 { Err(Fault::Throw(0)) } else { Ok(()) }
    }

    fn returned(&mut self, instance: u32, results: &[Const]) -> Result<(), Fault> {
        self.results.insert(instance, results[0]);
        Ok(())
    }
}

#[test]
fn a_wavefront_keeps_what_is_sent_to_each_waiting_instance() {
    each_engine!(&sample(), "tally", |engine| {
        let (scalars, mut waves) = ([0_i64.into()], Waves::default());
        waves.pool = NonZero::new(16).unwrap();
        let (batch, mut one, mut other) =
            (Batch::new(0..40, &scalars, &[]), Feeder::default(), Feeder::default());
        for report in [serial(engine, &batch, &mut one), wavefront(engine, &batch, &waves, &mut other)] {
            assert!(matches!(report.fault, Some((39, Fault::Throw(80)))), "{report:?}");
        }
        assert_eq!((&one.yields[&6], one.results.len()), (&vec![6, 65], 39));
        assert!(one.yields == other.yields && one.results == other.results);
    });
}

#[test]
fn arenas_move_and_are_saved_with_their_frames() -> Result<(), Fault> {
    let depths = [3_i64, 4000, 0, 200, 3000];
    each_engine!(&sample(), "dive", |engine| {
        let interface = engine.interface();
        let divisor = Accessor::<i64>::binding(interface, "Bottom", "Divisor", 0)?;
        let (mut session, mut pool) = (Session::new(engine, &[], ())?, Pool::new(interface, 10)?);
        for (at, depth) in depths.into_iter().enumerate() {
            session.start(&mut pool.frame(at), &[depth.into()])?;
            pool.frame(at).set(&divisor, 500)?;
        }
        let file = pool.frame(3).save().unwrap();
        assert!(file.len() < 20_000, "only the bytes in use are saved");
        (0..5).for_each(|at| pool.relocate(at, at + 5));
        let mut pool = pool.clone();
        for (at, depth) in depths.into_iter().enumerate().rev() {
            assert_eq!(session.resume(&mut pool.frame(at + 5))?, State::Returned);
            assert_eq!(session.results(), [(2 + depth * (depth + 1) / 2).into()]);
            assert!(pool.frame(at + 5).arena_bytes().is_empty());
        }

        let (mut tile, mut arenas) = (vec![0; interface.tile_bytes()], Arenas::new(20_000));
        let mut bare = Frame::new(interface, &mut tile, 0)?;
        assert!(bare.restore(&file).is_err());
        assert!(matches!(session.start(&mut bare, &[1_i64.into()]), Err(Fault::Mismatch(_))));
        let mut frame = bare.with_arena(&mut arenas, 0);
        frame.restore(&file).unwrap();
        session.resume(&mut frame)?;
        assert_eq!(session.results(), [20_102_i64.into()]);
        let full = session.start(&mut frame, &[4000_i64.into()]);
        assert_eq!(full.unwrap_err().trap().map(|trap| trap.kind), Some(TrapKind::Stack));
    });
    Ok(())
}

#[test]
fn a_damaged_arena_gives_a_result_or_a_trap() -> Result<(), Fault> {
    let mut random = fastrand::Rng::with_seed(2);
    each_engine!(&sample(), "dive", |engine| {
        let host = Registry::new().typed_handler("Divisor", || 1_i64);
        let mut session = Session::new(engine, &[], host)?;
        let (mut pool, mut traps) = (Pool::with_arena_limit(engine.interface(), 1, 8192)?, 0);
        for _ in 0..200 {
            let mut frame = pool.frame(0);
            session.start(&mut frame, &[4_i64.into()])?;
            let mut bytes = frame.arena_bytes().to_vec();
            for _ in 0..bytes.len() / 16 {
                let at = random.usize(..bytes.len());
                bytes[at] = random.u8(..);
            }
            frame.set_arena_bytes(&bytes)?;
            traps += session
                .resume(&mut frame)
                .map_or_else(|fault| fault.trap().map(|_| 1).expect("a trap"), |_| 0);
        }
        assert!(traps > 0);
    });
    Ok(())
}

const REPLIES: &str = "--entry tally --send=10,-1,30 --throw 2=100 --throw 6=-150";
const PRINTED: &str = "yield Total 5 false\nyield Total 15 false\nyield Total -85 true\nyield Total -86 true
yield Total -56 true\nyield Total -46 true\nreturn 104\n";

#[test]
fn the_command_sends_and_throws_on_every_engine_and_across_every_save() {
    let scratch = Scratch::new();
    for engine in ENGINES {
        assert_eq!(xirc("run", &tally(), &format!("{REPLIES} --arg=5 --engine {engine}")).done(), PRINTED);
        let thrown =
            xirc("run", &tally(), &format!("--entry tally --arg=7 --throw 3=0 -q --engine {engine}"));
        assert_eq!((thrown.status, &*thrown.out), (3, "suspends 3\nthrow 7\n"));
    }
    let (saved, mut printed) = (scratch.path("saved").display().to_string(), String::new());
    for run in 0..7 {
        let from = if run == 0 { "--arg=5".into() } else { format!("--restore {saved}") };
        let options = format!("{REPLIES} {from} --stop-after 1 --save {saved} --engine {}", FRAMED[run % 2]);
        printed += &xirc("run", &tally(), &options).done();
    }
    assert_eq!(printed, PRINTED);
}

#[test]
fn each_of_many_instances_has_its_own_place_in_the_options_and_its_own_arena() {
    let run = |options: &str| xirc("run", &tally(), options);
    let sent = format!("{REPLIES} --instances 20");
    let expected = run(&format!("{sent} --engine source"));
    for scheduler in SCHEDULERS {
        assert_eq!(run(&format!("{sent} --scheduler {scheduler} --pool 6")), expected);
        let thrown = run(&format!("--entry tally --instances 9 --throw 2=0 --scheduler {scheduler}"));
        assert!(thrown.status == 3 && thrown.out.ends_with("throw 0\n"), "{thrown:?}");
        let dive = format!("--entry dive --instances 2000 --ext Divisor=1 --scheduler {scheduler}");
        assert_eq!(run(&dive).done(), "suspends 2000\n");
        assert!(run(&format!("{dive} --max-arena 4K")).out.ends_with("trap stack\n"));
    }
    assert_eq!(expected.status, 0);
}
