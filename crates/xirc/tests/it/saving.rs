//! Saving an instance, and continuing it elsewhere.

use std::fs;

use xirc::runtime::{Engine, Pool, SaveError, Saved, Session, State};
use xirc::xir::host::{Buffer, Fault};
use xirc::xir::{Const, Scalar};

use crate::common::{ENGINES, LAYOUTS, STORAGES, Scratch, finish, fixture, load, process, split, text, xirc};

/// Adds what its handler hands it to its buffer, five times.
const GATHER: &str = "coro @main(%scale: i64, %sum: buf<i64>) -> i64 { | start: | %x = alloca i64 | jump head(0)
    head(%i: i64): | suspend Want, export turn i64 %i, ext Put queued(write i64 %x), ext See resumed(read i64 %i)
    got: | resume Want | %v = load i64 %x | %scaled = mul i64 %v, %scale | %old = get i64 %sum, 0
    %new = add i64 %old, %scaled | set i64 %sum, 0, %new | %j = add i64 %i, 1 | %more = slt i64 %j, 5
    br %more, head(%j), done | done: | ret %new | } | fn @other() { | start: | ret | }";

const OPTIONS: &str = "--ext Put=1,20,300";

/// The lines that are events, without the buffers.
fn events(output: &str) -> String {
    output.split_inclusive('\n').filter(|line| !line.starts_with("buf ")).collect()
}

#[test]
fn another_process_continues_on_any_engine_and_layout() {
    let scratch = Scratch::new();
    let (program, file) = (scratch.write("gather.xir", text(GATHER)), scratch.path("saved"));
    let run = |options: String| finish(&mut process("run", &program, &format!("{OPTIONS} {options}"))).done();
    let whole = run("--arg=2 --arg=[7]".into());
    let ways: Vec<_> = ENGINES
        .iter()
        .flat_map(|engine| LAYOUTS.map(|layout| format!("--engine {engine} --layout {layout}")))
        .collect();
    for saving in &ways {
        let first = run(format!("{saving} --arg=2 --arg=[7] --stop-after 2 --save {}", file.display()));
        for (restoring, args) in ways.iter().zip(["", "--arg=[7]", "--arg=2 --arg=[7]"].iter().cycle()) {
            let rest = run(format!("{restoring} {args} --restore {}", file.display()));
            assert_eq!(events(&first) + &rest, whole, "{saving}, then {restoring} {args}");
        }
    }
}

#[test]
fn an_instance_can_be_saved_at_every_suspension_and_take_a_new_buffer() {
    let scratch = Scratch::new();
    let (program, file) = (scratch.write("gather.xir", text(GATHER)), scratch.path("saved"));
    let (save, restore) =
        (format!("--stop-after 1 --save {}", file.display()), format!("--restore {}", file.display()));
    let run = |options: String| xirc("run", &program, &format!("{OPTIONS} {options}")).done();
    let mut pieces = events(&run(format!("--arg=2 --arg=[7] --scheduler fused {save}")));
    (0..4).for_each(|_| pieces += &events(&run(format!("{restore} {save}"))));
    assert_eq!(pieces + &run(restore.clone()), run("--arg=2 --arg=[7]".into()));
    assert!(run(format!("{restore} --arg=[1000,5]")).ends_with("return 1040\nbuf sum 1040 5\n"));
}

#[test]
fn another_programs_file_or_a_damaged_one_is_refused() {
    let scratch = Scratch::new();
    let (program, file) = (scratch.write("gather.xir", text(GATHER)), scratch.path("saved"));
    xirc("run", &program, &format!("--arg=2 --arg=[7] --stop-after 1 --save {}", file.display())).done();
    let (restore, bytes) = (format!("--restore {}", file.display()), fs::read(&file).unwrap());

    let changed = scratch.write("changed.xir", text(&GATHER.replace("%j, 5", "%j, 6")));
    xirc("run", &changed, &restore).assert_fails(1, "another program");
    xirc("run", &program, &format!("{restore} --entry other")).assert_fails(1, "another root");
    for at in 0..bytes.len() {
        let mut damaged = bytes.clone();
        damaged[at] ^= 1 << (at % 8);
        assert!(
            Saved::from_bytes(&damaged).is_err() && Saved::from_bytes(&bytes[..at]).is_err(),
            "byte {at}"
        );
    }
    scratch.write("saved", &bytes[..bytes.len() / 2]);
    xirc("run", &program, &restore).assert_fails(1, "truncated");
}

/// Someone who mends the checksum gets a refusal, a wrong result or a trap.
#[test]
fn a_resealed_file_cannot_crash_the_command() {
    let scratch = Scratch::new();
    let (program, file) = (scratch.write("gather.xir", text(GATHER)), scratch.path("saved"));
    xirc("run", &program, &format!("--arg=2 --arg=[7] --stop-after 1 --save {}", file.display())).done();
    let bytes = fs::read(&file).unwrap();
    let format = xirc::xir::Envelope::new(*bytes.first_chunk().unwrap(), 2);
    let payload = format.open(&bytes).unwrap().1;
    let capture = Saved::from_bytes(&bytes).unwrap().module().capture().len();
    let mut statuses = [0; 4];
    for at in capture..payload.len() {
        let mut altered = payload.to_vec();
        altered[at] ^= 1 << (at % 7);
        scratch.write("saved", format.wrap(&altered));
        statuses[xirc("run", &program, &format!("--max-suspends 20 --restore {}", file.display())).status
            as usize] += 1;
    }
    assert!(statuses[0] > 0 && statuses[1] > 0, "{statuses:?}");
}

#[test]
fn a_bare_frame_moves_between_storages_but_not_between_programs() -> Result<(), Fault> {
    let [aos, soa] =
        STORAGES.map(|storage| split(&load("workloads/counter.xir"), storage).interpreted().unwrap());
    let mut pool = Pool::new(aos.interface(), 1)?;
    assert!(matches!(pool.frame(0).save(), Err(SaveError::NotSuspended)));
    Session::new(&aos, &[], ())?.start(&mut pool.frame(0), &[2_i64.into()])?;
    let file = pool.frame(0).save().unwrap();

    let (mut session, mut pool) = (Session::new(&soa, &[], ())?, Pool::new(soa.interface(), 5)?);
    pool.frame(4).restore(&file).unwrap();
    assert_eq!(session.resume(&mut pool.frame(4))?, State::Suspended(1));
    assert_eq!(session.resume(&mut pool.frame(4))?, State::Returned);
    assert_eq!(session.results(), [Const::from(1_i64)]);

    let other = fs::read_to_string(fixture("workloads/counter.xir")).unwrap().replace("slt i64", "ult i64");
    let other = split(&xirc::xir::Module::parse(&other).unwrap(), STORAGES[0]);
    let refusal = Pool::new(other.split.interface(), 1)?.frame(0).restore(&file);
    assert!(matches!(refusal, Err(SaveError::OtherLayout)));
    Ok(())
}

#[test]
fn a_large_buffer_costs_only_its_used_pages() -> Result<(), Box<dyn std::error::Error>> {
    let source = load("workloads/counter.xir");
    let front = split(&source, STORAGES[0]);
    let engine = front.interpreted()?;
    let mut pool = Pool::new(engine.interface(), 1)?;
    Session::new(&engine, &[], ())?.start(&mut pool.frame(0), &[2_i64.into()])?;

    let mut memory = Buffer::zeroed(Scalar::I8, 1 << 24)?;
    memory.bytes_mut()[70_000] = 9;
    let mut saved = Saved::new(source.seal(), front.split.module(), &pool.frame(0))?;
    saved.add_buffer(memory.share(), 1 << 17);
    let file = saved.to_bytes();
    let restored = Saved::from_bytes(&file)?.buffers().next().unwrap()?;
    assert!(file.len() < 8192);
    assert_eq!((restored.bytes().len(), restored.bytes()[70_000]), (1 << 24, 9));
    Ok(())
}
