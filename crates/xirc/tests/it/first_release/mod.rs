//! Hosts that were written against the first release still build, and do what they did.
#![cfg(all(target_arch = "x86_64", target_os = "linux"))]

mod host;

use std::process::Command;

use crate::common::{Scratch, finish, process};

#[test]
fn the_rust_host_works() {
    assert_eq!(
        host::run().unwrap(),
        "Offer Some(30)\nfield 30\nprice 70\nmissing tax\n6 suspensions, [220, 220, 220]\n"
    );
}

#[test]
fn the_c_host_works() {
    let scratch = Scratch::new();
    let source = scratch.write("shop.xir", include_str!("shop.xir"));
    scratch.write("host.c", include_str!("host.c"));
    let in_scratch = |command: &mut Command| finish(command.current_dir(scratch.path(""))).done();
    in_scratch(&mut process("emit", &source, "--object -o shop.o"));
    in_scratch(
        Command::new("cc").args("-std=c11 -O2 -Wall -Wextra -pedantic -Werror host.c shop.o".split(' ')),
    );
    let printed = "seen 0\noffer 30\nseen 60\noffer 70\nreturned 220\nseen 0\noffer 30\nuser 5 at 30
seen 0\noffer 30\nseen 3000\nstopped by the host\n";
    assert_eq!(in_scratch(&mut Command::new(scratch.path("a.out"))), printed);
}
