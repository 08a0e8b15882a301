//! What machine code needs of its thread: a stack whose bounds are known, and the default floating-point modes.
#![cfg(all(target_arch = "x86_64", target_os = "linux", target_env = "gnu"))]
#![allow(unsafe_code, reason = "switching stacks and floating-point modes")]

use std::cell::RefCell;
use std::mem::MaybeUninit;

use coro_abi::{Field, Interface, Parts, Storage};
use coro_runtime::{Native, Session, set_stack};
use xir_core::host::Fault;
use xir_core::{Const, Module, Scalar, TrapKind};

/// An engine whose entries do nothing, with the entry `depth` beside them, which recurses as deep as it is told.
fn engine(more: &str) -> Native {
    let entry = |name| {
        format!("fn @{name}(%t: ref<[1 x i8]>, %l: i64, %o: ref<{{i64}}>) -> i32 {{\ns:\n{more}\nret 0\n}}\n")
    };
    let depth =
        "fn @depth(%n: i64) -> i64 {\ns:\n%end = eq i64 %n, 0\nbr %end, done, more\ndone:\nret 0\nmore:
        %m = sub i64 %n, 1\n%d = call @depth(%m)\n%r = add i64 %d, 1\nret %r\n}";
    let text = format!("xir 1\nextern @see(f64)\n{}{}{depth}", entry("start"), entry("step"));
    let module = Module::parse(&text).unwrap();
    let plan = x64_target::lower(&module, &["start", "step", "depth"]).unwrap();
    let allocation = x64_alloc::allocate(&plan, &x64_alloc::plan(&plan).unwrap()).unwrap();
    let code = x64_decode_check::check(&plan, &allocation, x64_encoder::encode(&plan, &allocation).unwrap());
    let parts = Parts {
        root: "main".into(),
        start: "start".into(),
        step: "step".into(),
        params: Vec::new(),
        results: Vec::new(),
        frame_bytes: 1,
        frame_align: 1,
        storage: Storage::Aos,
        columns: std::iter::once(0..1).collect(),
        token: Field::stored(Scalar::I32, 0, 0, 0, 8),
        tokens: Vec::new(),
        boundaries: Vec::new(),
        counts: false,
        fingerprint: module.seal(),
    };
    Native::map(code.unwrap(), Interface::try_from(parts).unwrap()).unwrap()
}

/// Runs `work` on `stack`.
fn on_fiber(stack: &mut [u8], work: impl FnOnce() + 'static) {
    thread_local!(static WORK: RefCell<Option<Box<dyn FnOnce()>>> = RefCell::default());
    extern "C" fn enter() {
        WORK.take().unwrap()();
    }
    WORK.set(Some(Box::new(work)));
    let (mut caller, mut fiber) = (MaybeUninit::<libc::ucontext_t>::zeroed(), MaybeUninit::zeroed());
    // SAFETY: Both contexts and the stack outlive the fiber, which runs to its end and then returns to the caller.
    unsafe {
        assert_eq!(libc::getcontext(fiber.as_mut_ptr()), 0);
        let context = fiber.assume_init_mut();
        (context.uc_stack.ss_sp, context.uc_stack.ss_size) = (stack.as_mut_ptr().cast(), stack.len());
        context.uc_link = caller.as_mut_ptr();
        libc::makecontext(context, enter, 0);
        assert_eq!(libc::swapcontext(caller.as_mut_ptr(), context), 0);
    }
}

#[test]
fn code_runs_on_a_fiber_once_its_bounds_are_stated() {
    let engine: &Native = Box::leak(Box::new(engine("")));
    let depth =
        |n: i64| engine.executable().call("depth", &[n.into()], ()).map_err(|it| it.trap().unwrap().kind);
    let (mut stack, (sender, outcomes)) = (vec![0; 256 << 10], std::sync::mpsc::channel());
    let bounds = stack.as_ptr().addr()..stack.as_ptr().addr() + stack.len();
    on_fiber(&mut stack, move || {
        let unknown = depth(1);
        // SAFETY: The bounds are this fiber's, and are forgotten before its stack is freed.
        unsafe { set_stack(Some(bounds)) };
        sender.send([unknown, depth(100), depth(1 << 20)]).unwrap();
    });
    let hundred = Ok(Some(Const::from(100_i64)));
    assert_eq!(outcomes.recv().unwrap(), [Err(TrapKind::Stack), hundred, Err(TrapKind::Stack)]);
    assert_eq!(depth(100), hundred, "the thread's own stack still serves");
    // SAFETY: It states nothing.
    unsafe { set_stack(None) };
}

#[test]
fn a_thread_that_flushes_denormals_is_refused_only_by_code_with_floats() {
    // SAFETY: The thread computes with no float until the default is back.
    let set_modes = |modes: u32| unsafe { std::arch::asm!("ldmxcsr [{}]", in(reg) &raw const modes) };
    let engines = [engine(""), engine("%x = sitof i64 %l to f64\ncall @see(%x)")];
    let refused =
        || engines.each_ref().map(|it| matches!(Session::new(it, &[], ()), Err(Fault::Mismatch(_))));
    set_modes(0x9fc0);
    let flushing = refused();
    set_modes(0x1f80);
    assert_eq!([flushing, refused()], [[false, true], [false, false]]);
}
