//! A host may pass the same memory to a root as a `ref` and as a `buf`.

use xir_core::host::{Arg, Buf};
use xir_core::{Const, Module};
use xir_interp::Interpreter;

/// It recurses, so that inlining cannot remove its parameters.
const SOURCE: &str = "xir 1
fn @main(%p: ref<i8>, %b: buf<i8>, %n: i64) -> i8 {
start:
  %more = sgt i64 %n, 0
  br %more, again, base
again:
  %m = sub i64 %n, 1
  %x = call @main(%p, %b, %m)
  %y = call @main(%p, %b, %m)
  %z = add i8 %x, %y
  ret %z
base:
  store i8 %p, 1
  set i8 %b, 0, 2
  %v = load i8 %p
  ret %v
}";

#[test]
fn a_store_to_the_buffer_shows_through_the_reference() {
    let module = xir_opt::optimize(Module::parse(SOURCE).unwrap(), &["main"], &Default::default()).unwrap();
    let mut byte = [0_i8];
    let buffer = Buf::new(&mut byte);
    for (depth, sum) in [(0_i64, 2_i8), (2, 8)] {
        let args = [Arg::Ref(buffer.memory()), buffer.into(), depth.into()];
        let mut interpreter = Interpreter::new(&module, ());
        assert_eq!(interpreter.call(module.func("main").unwrap(), &args).unwrap(), [Const::from(sum)]);
    }
}
