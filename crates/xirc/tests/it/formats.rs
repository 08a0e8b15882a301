//! Files that an earlier release wrote still open.

use std::fs;

use xirc::runtime::{Pool, Saved};

use crate::common::{ENGINES, fixture, load, xirc};

fn stored(name: &str) -> Vec<u8> {
    fs::read(fixture("formats").join(name)).unwrap()
}

#[test]
fn a_version_1_module_has_the_capture_and_the_seal_that_the_first_release_gave_it() {
    let module = load("formats/sample.xir");
    assert!(module.capture() == stored("version-1.capture"));
    assert_eq!(module.seal(), Saved::from_bytes(&stored("version-1.saved")).unwrap().source());
}

/// A bare frame is bound to its layout, which the saved instance beside it still has.
#[test]
fn a_bare_frame_of_each_version_is_the_instance_that_it_was_saved_from() {
    for (bare, whole) in
        [("version-1.frame", "version-1.saved"), ("version-2.frame", "version-2.arena.saved")]
    {
        let saved = Saved::from_bytes(&stored(whole)).unwrap();
        let mut pool = Pool::new(saved.interface(), 2).unwrap();
        saved.restore(&mut pool.frame(0)).unwrap();
        pool.frame(1).restore(&stored(bare)).unwrap();
        let [wanted, got] = [0, 1].map(|at| {
            let frame = pool.frame(at);
            (frame.token().unwrap().name().to_owned(), frame.bytes(), frame.arena_bytes().to_vec())
        });
        assert_eq!(got, wanted, "{bare}");
    }
}

#[test]
fn a_version_1_capture_is_the_same_module() {
    assert_eq!(load("formats/version-1.capture").to_string(), load("formats/sample.xir").to_string());
}

#[test]
fn a_version_2_capture_is_the_same_module() {
    assert_eq!(load("formats/version-2.capture").to_string(), load("formats/sample-2.xir").to_string());
}

#[test]
fn version_1_evidence_verifies() {
    let source = format!("--source {}", fixture("formats/sample.xir").display());
    let verified = xirc("verify", &fixture("formats/version-1.evidence"), &source).done();
    assert!(
        verified.contains("root c388fa39f2ebe1d41a1565f5a3fe169b13cd92640ddbdb4af8fdc6ac15032227\n"),
        "{verified}"
    );
}

#[test]
fn version_2_evidence_verifies() {
    let verified = xirc("verify", &fixture("formats/version-2.evidence"), "").done();
    assert!(
        verified.contains("root cb6688bcea286312a60fdcede1c10503159f67dd8ca500269314ac0d62e1a74d\n"),
        "{verified}"
    );
}

#[test]
fn a_version_1_instance_continues_on_every_engine() {
    let rest = "ext Wake 6\next Leave 2\nsuspend Ask turn=2\next Put\next Wake 7\nprint -2.0\nreturn 2\n\
                buf bytes 104 105 33 105 33 104 9 32\n";
    let restore = format!("--ext Put=5,6,7 --restore {}", fixture("formats/version-1.saved").display());
    for engine in ENGINES {
        assert_eq!(
            xirc("run", &fixture("formats/sample.xir"), &format!("{restore} --engine {engine}")).done(),
            rest
        );
    }
}

#[test]
fn a_version_1_instance_of_webassembly_continues_from_the_module_and_from_its_capture() {
    let rest = "ext env.read\nsuspend env.read arg0=2\next env.read\nprint 3\nreturn 304858\n";
    let restore =
        format!("--ext env.read=3,97,0 --restore {}", fixture("formats/version-1.wasm.saved").display());
    for file in ["formats/sample.wat", "formats/version-1.wasm.capture"] {
        for engine in ENGINES {
            assert_eq!(
                xirc("run", &fixture(file), &format!("{restore} --engine {engine}")).done(),
                rest,
                "{file}"
            );
        }
    }
}

#[test]
fn version_2_instances_continue_with_their_arena_and_their_place_in_the_options() {
    let replies = "--entry tally --send=10,-1,30 --throw 2=100 --throw 5=-200";
    for (saved, options, rest) in [
        ("version-2.arena.saved", "--entry dive --ext Divisor=8", "ext Divisor\nreturn 335\n"),
        ("version-2.saved", replies, "yield Total -86 true\nyield Total -56 true\nreturn 144\n"),
    ] {
        let restore = format!("{options} --restore {}", fixture("formats").join(saved).display());
        for engine in ENGINES {
            let run = xirc("run", &fixture("formats/tally.xir"), &format!("{restore} --engine {engine}"));
            assert_eq!(run.done(), rest);
        }
    }
}
