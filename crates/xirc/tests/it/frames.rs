//! Frames in the host's hands: accessors, faults, and bytes that were scribbled on.

use xirc::runtime::{Accessor, Engine, Frame, Pool, Session, State};
use xirc::xir::host::{Buf, Fault, Registry};
use xirc::xir::{Const, Scalar, TrapKind};

use crate::common::{each_engine, load, parse};

/// Divides 100 by what the host puts in, over and over.
const DIVIDE: &str = "extern @see(i32) | coro @main() { | start: | %x = alloca i32 | jump head(0) | head(%last: i32):
    suspend Ask, export last i32 %last, ext Leave boundary(read i32 %last), ext Put queued(read i32 %last, write i32 %x)
    got: | resume Ask | %v = load i32 %x | %q = sdiv i32 100, %v | call @see(%q) | jump head(%q) | }";

fn host() -> Registry<'static> {
    let put = |values: &mut [Const]| {
        values[1] = 4_i32.into();
        Ok(())
    };
    Registry::new().handler("Leave", |_| Ok(())).handler("Put", put).function(
        "see",
        &[Scalar::I32.into()],
        &[],
        |_, _| Ok(()),
    )
}

fn kind(outcome: Result<State, Fault>) -> Option<TrapKind> {
    outcome.err()?.trap().map(|trap| trap.kind)
}

#[test]
fn accessors_read_and_write_the_waiting_frame_and_a_trap_finishes_it() -> Result<(), Fault> {
    each_engine!(&parse(DIVIDE), |engine| {
        let interface = engine.interface();
        let last = Accessor::<i32>::export(interface, "Ask", "last")?;
        let put = Accessor::<i32>::binding(interface, "Ask", "Put", 1)?;
        let (mut session, mut pool) = (Session::new(engine, &[], host())?, Pool::new(interface, 5)?);
        let mut frame = pool.frame(4);

        assert_eq!(session.start(&mut frame, &[])?, State::Suspended(last.token()));
        assert_eq!((frame.get(&last), frame.get(&put)), (Some(0), Some(4)));
        frame.set(&put, -10)?;
        assert!(frame.set(&last, 1).is_err());
        pool.relocate(4, 1);
        assert_eq!(kind(session.resume(&mut pool.frame(4))), Some(TrapKind::Frame));

        let mut frame = pool.frame(1);
        session.resume(&mut frame)?;
        assert_eq!(frame.get(&last), Some(-10));
        frame.set(&put, 0)?;
        assert_eq!(kind(session.resume(&mut frame)), Some(TrapKind::DivZero));
        assert_eq!((frame.get(&last), kind(session.resume(&mut frame))), (None, Some(TrapKind::Frame)));
    });
    Ok(())
}

#[test]
fn wrong_names_types_tiles_and_frames_are_refused() -> Result<(), Fault> {
    let other = crate::common::split(&load("workloads/counter.xir"), Default::default());
    let mut foreign = Pool::new(other.split.interface(), 1)?;
    each_engine!(&parse(DIVIDE), |engine| {
        let interface = engine.interface();
        assert!(Accessor::<i64>::export(interface, "Ask", "last").is_err());
        assert!(Accessor::<i32>::export(interface, "Ask", "first").is_err());
        assert!(Accessor::<i32>::export(interface, "Tell", "last").is_err());
        assert!(Accessor::<i32>::binding(interface, "Ask", "Put", 2).is_err());

        let mut tile = vec![0; interface.tile_bytes()];
        assert!(Frame::new(interface, &mut tile[1..], 0).is_err());
        assert!(Frame::new(interface, &mut tile, interface.lanes()).is_err());
        let outcome = Session::new(engine, &[], host())?.start(&mut foreign.frame(0), &[]);
        assert!(matches!(outcome, Err(Fault::Mismatch(_))));
        let outcome = Session::new(engine, &[], ())?.start(&mut Frame::new(interface, &mut tile, 0)?, &[]);
        assert!(matches!(outcome, Err(Fault::NoHandler(name)) if &*name == "Leave"));
    });
    Ok(())
}

/// A callee with two call sites keeps a selector, a choice of buffer and an index into an array in the frame.
const INDIRECT: &str = "coro @put(%p: ref<i64>, %b: buf<i64>) { | start: | suspend Inner | go: | resume Inner
    %v = load i64 %p | %at = and i64 %v, 7 | set i64 %b, %at, 1 | store i64 %p, -1 | ret | }
    coro @main(%i: i64, %a: buf<i64>, %b: buf<i64>) { | start: | %xs = alloca [3 x i64] | %ys = alloca [5 x i64]
    %x = gep %xs, %i | call @put(%x, %a) | %y = gep %ys, %i | call @put(%y, %b) | suspend Outer
    end: | resume Outer | %z = gep %xs, %i | call @put(%z, %b) | ret | }";

#[test]
fn a_scribbled_frame_touches_nothing_outside_itself_and_its_buffers() -> Result<(), Fault> {
    const GUARD: u8 = 0xa5;
    let mut random = fastrand::Rng::with_seed(4);
    each_engine!(&parse(INDIRECT), |engine| {
        let (interface, mut words) = (engine.interface(), [0_i64; 24]);
        let (a, b) = words[8..16].split_at_mut(4);
        let mut session = Session::new(engine, &[Buf::new(a), Buf::new(b)], ())?;
        let (lane, mut memory) = (interface.lanes() / 2, vec![GUARD; 512 + interface.tile_bytes() + 512]);
        let mut endings = Vec::new();
        for _ in 0..1000 {
            let mut frame = Frame::new(interface, &mut memory[512..][..interface.tile_bytes()], lane)?;
            let mut state = session.start(&mut frame, &[1_i64.into()]);
            for _ in 0..8 {
                let Ok(State::Suspended(_)) = state else { break };
                let mut bytes = frame.bytes();
                for _ in 0..random.usize(..bytes.len() / 4) {
                    let at = random.usize(..bytes.len());
                    bytes[at] = random.u8(..) >> random.u8(..8);
                }
                frame.set_bytes(&bytes)?;
                state = session.resume(&mut frame);
            }
            endings.push(state.map_err(|fault| fault.trap().expect("only a trap").kind));
        }
        drop(session);
        for ending in [Ok(State::Returned), Err(TrapKind::Frame), Err(TrapKind::Bounds)] {
            assert!(endings.contains(&ending), "{ending:?} never happened");
        }
        interface.insert(&mut memory[512..], lane, &vec![GUARD; interface.frame_bytes()]);
        assert!(memory.iter().all(|&byte| byte == GUARD));
        assert_eq!([&words[..8], &words[16..]], [[0; 8]; 2]);
    });
    Ok(())
}
