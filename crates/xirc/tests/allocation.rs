//! What running allocates. These tests stand apart because the counting allocator commits zeroed memory at once.

use std::num::NonZero;

use allocation_counter::measure;
use xirc::runtime::schedule::{Batch, Waves, wavefront};
use xirc::runtime::{Engine, Native, Pool, Session};
use xirc::xir::host::Registry;
use xirc::xir::{Module, Scalar};
use xirc::{Interpreted, Options, Pipeline, Storage};

fn engines(text: &str, storage: Storage) -> (Interpreted, Native) {
    let mut options = Options::default();
    options.split.storage = storage;
    let (source, mut pipeline) = (Module::parse(text).unwrap(), Pipeline::new(options));
    (pipeline.split(&source).unwrap().interpreted().unwrap(), pipeline.compile(&source).unwrap())
}

fn allocations_in_steps(engine: &impl Engine) -> u64 {
    let host =
        Registry::new().handler("Any", |_| Ok(())).function("see", &[Scalar::I32.into()], &[], |_, _| Ok(()));
    let mut session = Session::new(engine, &[], host).unwrap();
    let mut pool = Pool::new(engine.interface(), 1).unwrap();
    session.start(&mut pool.frame(0), &[]).unwrap();
    let mut steps = || (0..10).for_each(|_| assert!(session.resume(&mut pool.frame(0)).is_ok()));
    // The interpreter grows its stacks at first.
    steps();
    measure(steps).count_total
}

#[test]
fn stepping_externs_and_handlers_allocate_nothing() {
    let text = "xir 1
        extern @see(i32)
        coro @main() {
        start:
          %x = alloca i32
          jump ask
        ask:
          suspend Ask, ext Any boundary(read i32 1), ext Any queued(write i32 %x), ext Any resumed(read_write i32 %x)
        got:
          resume Ask
          %v = load i32 %x
          call @see(%v)
          jump ask
        }";
    let (interpreted, native) = engines(text, Storage::Aos);
    assert_eq!([allocations_in_steps(&interpreted), allocations_in_steps(&native)], [0, 0]);
}

#[test]
fn a_million_suspended_instances_cost_their_frames_and_eight_bytes_each() {
    let text = "xir 1
        coro @main(%id: i32) -> i32 {
        start:
          suspend Wait
        woken:
          resume Wait
          ret %id
        }";
    let (_, engine) = engines(text, Storage::Soa { lanes: 64 });
    let (scalars, mut waves) = ([0_i32.into()], Waves::default());
    waves.pool = NonZero::<u32>::MAX;
    let peak = |count: u32| {
        let run = || wavefront(&engine, &Batch::new(0..count, &scalars, &[]), &waves, ());
        measure(|| assert_eq!(run().into_result().unwrap(), u64::from(count))).bytes_max
    };
    assert_eq!(peak(1_032_000) - peak(32_000), 1_000_000 * (engine.interface().frame_bytes() as u64 + 8));
}
