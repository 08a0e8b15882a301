//! What the host passes anew at every step: buffers, and the `ref`s of a root that generated code calls.

use xir_core::Module;
use xir_core::host::{Arg, Buf, Memory};
use xir_gen::Recorder;
use xir_interp::Interpreter;

/// Splits `text`, and gives a function that runs its next step and returns the status and the first result.
fn stepper(text: &str) -> impl FnMut(&[Arg<'_>]) -> (u64, i64) + use<> {
    let module = Module::parse(text).unwrap();
    let certificate =
        coro_analysis::analyze(&module, module.func("main").unwrap(), &Default::default()).unwrap();
    let mut options = frame_layout::Options::default();
    options.ref_params = true;
    let layout = frame_layout::layout(&module, &certificate, &options).unwrap();
    frame_layout::check(&module, &certificate, &layout).unwrap();
    let split = coro_split::split(&module, &certificate, &layout, &Default::default()).unwrap();
    coro_split::check(&certificate, &split).unwrap();
    let (mut tile, mut started) = (vec![0; split.interface().tile_bytes()], false);
    move |own| {
        let (interface, mut out) = (split.interface(), [0; 8]);
        let name = if std::mem::replace(&mut started, true) { interface.step() } else { interface.start() };
        let context = [Arg::Ref(Memory::new(&mut tile)), 0i64.into(), Arg::Ref(Memory::new(&mut out))];
        let mut interpreter = Interpreter::new(split.module(), Recorder::default());
        let status = interpreter.call(split.module().func(name).unwrap(), &[&context[..], own].concat());
        (status.unwrap()[0].bits(), i64::from_le_bytes(out))
    }
}

#[test]
fn a_length_is_that_of_the_buffer_that_was_measured() {
    let mut step = stepper(include_str!("../../../../fixtures/frames/length-across-suspension.xir"));
    let mut feed = |len| step(&[Buf::new(&mut vec![1i8; len]).into()]);
    assert_eq!([feed(3).0, feed(5).0], [1, 1]);
    assert_eq!(feed(0), (0, 8));
}

#[test]
fn a_ref_of_the_root_is_read_and_written_anew_at_each_step() {
    let mut step = stepper(
        "xir 1
         coro @exchange(%port: ref<i64>, %item: i64) -> i64 {
         start:
           store i64 %port, %item
           suspend Item
         sent:
           resume Item
           %reply = load i64 %port
           ret %reply
         }
         coro @main(%first: i64, %port: ref<{i64}>) -> i64 {
         start:
           %word = gep %port, 0
           %a = call @exchange(%word, %first)
           %b = call @exchange(%word, %a)
           %sum = add i64 %a, %b
           store i64 %word, -1
           ret %sum
         }",
    );
    let mut send = |first: Option<i64>, reply: i64| {
        let mut port = reply.to_le_bytes();
        let args: Vec<_> =
            first.map(Arg::from).into_iter().chain([Arg::Ref(Memory::new(&mut port))]).collect();
        (step(&args), i64::from_le_bytes(port))
    };
    assert_eq!(send(Some(7), 0), ((1, 0), 7));
    assert_eq!(send(None, 20), ((1, 0), 20));
    assert_eq!(send(None, 300), ((0, 320), -1));
}
