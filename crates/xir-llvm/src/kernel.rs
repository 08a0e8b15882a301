//! A kernel: many instances, each stepped within a budget, with a state for each in place of `xir_trap`.

use coro_abi::Interface;
use xir_core::{Func, Scalar, Type};

use crate::entry::out_words;
use crate::syntax::{commas, params};
use crate::target::Gpu;
use crate::unit::Unit;

/// The parameters that come before the arenas and the root's own.
const FIXED: &str = "ptr %frames, ptr %states, ptr %outs, i32 %count, i32 %fresh, i32 %steps";

impl Unit<'_> {
    pub(crate) fn kernel(&mut self, interface: &Interface, [start, step]: [Func; 2]) {
        self.entry(interface, start, "internal ", "@.start");
        self.entry(interface, step, "internal ", "@.step");
        let arenas = interface.has_arena().then(|| "ptr %arenas, i64 %arena.bytes".into());
        let own = params(&self.module.funcs[start], false).skip(3);
        let all = commas([FIXED.into()].into_iter().chain(arenas).chain(own));
        self.instance(interface, start, &all);

        let (symbol, (attributes, at)) = (self.symbol("kernel"), self.glue("kernel"));
        let call = format!("call void @.instance(i64 %index, {all}){at}");
        let Some(gpu) = self.gpu() else {
            return put!(
                self.text,
                "
define void {symbol}({all}) {attributes} {{
entry:
  %end = zext i32 %count to i64
  br label %test
test:
  %index = phi i64 [ 0, %entry ], [ %next, %run ]
  %inside = icmp ult i64 %index, %end
  br i1 %inside, label %run, label %done
run:
  {call}
  %next = add i64 %index, 1
  br label %test
done:
  ret void
}}"
            );
        };
        let (convention, coordinates, declarations) = launch(gpu);
        self.support.insert(declarations.into());
        put!(
            self.text,
            "
define {convention} void {symbol}({all}) {attributes} {{
{coordinates}
  %group.wide = zext i32 %group to i64
  %thread.wide = zext i32 %thread to i64
  %first = mul i64 %group.wide, %size.wide
  %index = add i64 %first, %thread.wide
  %end = zext i32 %count to i64
  %inside = icmp ult i64 %index, %end
  br i1 %inside, label %run, label %done
run:
  {call}
  br label %done
done:
  ret void
}}"
        );
    }

    /// Defines what one thread does: it starts its instance or finds its state, and steps it while it waits.
    fn instance(&mut self, interface: &Interface, start: Func, all: &str) {
        let (lanes, tile_bytes, words) = (interface.lanes(), interface.tile_bytes(), out_words(interface));
        let (attributes, at) = self.glue("instance");
        put!(
            self.text,
            "
define internal void @.instance(i64 %index, {all}) alwaysinline {attributes} {{
entry:
  %tile.index = udiv i64 %index, {lanes}
  %lane = urem i64 %index, {lanes}
  %tile = getelementptr inbounds [{tile_bytes} x i8], ptr %frames, i64 %tile.index
  %out = getelementptr inbounds [{words} x i64], ptr %outs, i64 %index
  %state.ptr = getelementptr inbounds i32, ptr %states, i64 %index"
        );
        let mut context = vec!["ptr %tile, i64 %lane, ptr %out".to_owned()];
        if interface.has_arena() {
            put!(self.text, "  %arena.at = mul i64 %index, %arena.bytes");
            put!(self.text, "  %arena = getelementptr inbounds i8, ptr %arenas, i64 %arena.at");
            context.push("ptr %arena, i64 %arena.bytes".into());
        }
        let func = &self.module.funcs[start];
        let own: Vec<_> = func.params.iter().copied().zip(params(func, false)).skip(3).collect();
        let is_buffer = |param| matches!(func.values.ty(param), Type::Buf(_));
        let buffers = own.iter().filter(|(param, _)| is_buffer(*param)).map(|(_, text)| text.clone());
        let step_args = commas(context.iter().cloned().chain(buffers));
        let mut args: Vec<_> = own.iter().map(|(_, text)| text.clone()).collect();
        if let Some(&(first, _)) = own.first()
            && let Some(ty) = func.values.scalar(first).filter(|ty| ty.is_int())
        {
            let cast = if ty == Scalar::I64 { "bitcast" } else { "trunc" };
            put!(self.text, "  %offset = {cast} i64 %index to {ty}\n  %number = add {ty} %{first}, %offset");
            args[0] = format!("{ty} %number");
        }
        let start_args = commas(context.into_iter().chain(args));
        put!(
            self.text,
            "  %is.fresh = icmp ne i32 %fresh, 0
  br i1 %is.fresh, label %start, label %continue
start:
  store [{words} x i64] zeroinitializer, ptr %out, align 8
  %started = call i32 @.start({start_args}){at}
  br label %test
continue:
  %stored = load i32, ptr %state.ptr, align 4
  br label %test
test:
  %state = phi i32 [ %started, %start ], [ %stored, %continue ], [ %stepped, %step ]
  %left = phi i32 [ %steps, %start ], [ %steps, %continue ], [ %fewer, %step ]
  %waits = icmp sgt i32 %state, 0
  %may = icmp ne i32 %left, 0
  %more = and i1 %waits, %may
  br i1 %more, label %step, label %done
step:
  %stepped = call i32 @.step({step_args}){at}
  %fewer = sub i32 %left, 1
  br label %test
done:
  store i32 %state, ptr %state.ptr, align 4
  ret void
}}"
        );
    }
}

/// A kernel's calling convention, the code that defines `%group`, `%thread` and `%size.wide`, and what that calls.
fn launch(gpu: Gpu) -> (&'static str, &'static str, &'static str) {
    match gpu {
        Gpu::Nvidia => (
            "ptx_kernel",
            "  %group = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
  %thread = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %size = call i32 @llvm.nvvm.read.ptx.sreg.ntid.x()
  %size.wide = zext i32 %size to i64",
            "declare i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
declare i32 @llvm.nvvm.read.ptx.sreg.tid.x()
declare i32 @llvm.nvvm.read.ptx.sreg.ntid.x()",
        ),
        // The size of a group is at byte 4 of HSA's dispatch packet.
        Gpu::Amd => (
            "protected amdgpu_kernel",
            "  %group = call i32 @llvm.amdgcn.workgroup.id.x()
  %thread = call i32 @llvm.amdgcn.workitem.id.x()
  %packet = call ptr addrspace(4) @llvm.amdgcn.dispatch.ptr()
  %size.ptr = getelementptr inbounds i8, ptr addrspace(4) %packet, i64 4
  %size = load i16, ptr addrspace(4) %size.ptr, align 4
  %size.wide = zext i16 %size to i64",
            "declare i32 @llvm.amdgcn.workgroup.id.x()
declare i32 @llvm.amdgcn.workitem.id.x()
declare ptr addrspace(4) @llvm.amdgcn.dispatch.ptr()",
        ),
    }
}
