//! Whatever a program passes, it gets an error number.

use proptest::collection::vec;
use proptest::prop_oneof;
use proptest::sample::select;
use xir_gen::property::for_all;
use xir_wasi::{Call, LinkError, Linker};

use crate::guest::{errno::*, *};

#[test]
fn a_bad_pointer_is_a_fault_and_has_no_effect() {
    let mut it = Guest::new();
    it.pipes.input.extend(b"input");
    it.vector(5);
    assert_eq!(it.call("fd_read", &[0, VECTOR, 1, END - 3]), Err(FAULT));
    assert_eq!(it.call("fd_write", &[1, VECTOR, 1, END]), Err(FAULT));
    assert_eq!(it.call("fd_write", &[1, VECTOR, 1 << 29, OUT]), Err(FAULT));
    it.put_words(VECTOR + 8, &[u64::MAX]);
    assert_eq!(it.call("fd_read", &[0, VECTOR, 2, OUT]), Err(FAULT));
    assert_eq!(it.at("path_open", &[DATA, 0], "new", &[CREAT, WRITE, 0, 0, END]), Err(FAULT));
    assert_eq!(it.call("random_get", &[END - 1, 2]), Err(FAULT));
    assert!(it.pipes.input.len() == 5 && it.pipes.output.is_empty() && !it.host("new").exists());
}

#[test]
fn no_arguments_panic() {
    const EDGES: [u64; 8] = [VECTOR, 256, END - 4, END, (1 << 31) - 1, 1 << 31, (1 << 32) - 1, u64::MAX];
    let (calls, mut succeeded) = (Call::all().collect::<Vec<_>>(), 0);
    let most = calls.iter().map(|call| call.params().len()).max().unwrap();
    let call = (select(calls), vec(prop_oneof![0..6u64, select(&EDGES)], most));
    for_all(40, vec(call, 0..1000), |script| {
        let mut it = Guest::new();
        it.open("file", CREAT, READ | WRITE).unwrap();
        for (call, words) in script {
            it.put(256, b"ab/./b/a");
            it.vector(9);
            let args: Vec<_> = call.params().iter().zip(words).map(|(ty, word)| word & ty.mask()).collect();
            let outcome = it.try_call(call.name(), &args);
            assert!(outcome.unwrap_or(0) <= NOTCAPABLE, "{call:?} {args:?}");
            succeeded += usize::from(outcome == Ok(0));
        }
    });
    assert!(succeeded > 500, "only {succeeded} calls got past their checks");
}

#[test]
fn a_module_links_only_if_it_imports_nothing_else() {
    let link = |import: &str| {
        let text = format!("(module {import})");
        Linker::new(&xir_wasm::translate(text.as_bytes(), &Default::default()).unwrap().1).map(drop)
    };
    assert_eq!(link(r#"(import "wasi_snapshot_preview1" "proc_exit" (func (param i32)))"#), Ok(()));
    assert_eq!(link(r#"(import "env" "memory" (memory 1))"#), Ok(()));
    assert_eq!(link(r#"(import "env" "fd_close" (func))"#), Err(LinkError::Unknown("env.fd_close".into())));
    assert!(matches!(
        link(r#"(import "wasi_snapshot_preview1" "fd_close" (func))"#),
        Err(LinkError::Mismatch(_))
    ));
}
