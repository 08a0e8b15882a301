//! What `docs/compatibility.md` promises of the types.

use xirc::{runtime, xir};

#[test]
fn every_error_can_be_boxed_and_sent() {
    macro_rules! errors {
        ($($error:ty),* $(,)?) => { $(check::<$error>();)* };
    }
    fn check<E: std::error::Error + Send + Sync + 'static>() {}
    errors! {
        xir::CaptureError, xir::Diagnostic, xir::EnvelopeError, xir::LiteralError, xir::ReadError,
        xir::ShapeError, xir::Trap, xir::VerifyError, xir::VerifyErrors, xir::build::Error, xir::host::Fault,
        xir::host::OutOfMemory, xir::ssa::Error, xir_llvm::Error, xir_opt::Error, xir_wasm::Error,
        coro_analysis::Error, coro_split::CheckError, coro_split::Error,
        frame_layout::CheckError, frame_layout::Error, frame_layout::InterfaceError,
        x64_alloc::Error, x64_decode_check::Error, x64_encoder::Error, x64_object::Error,
        x64_target::LowerError, x64_target::PlanError, x64_template_proof::Error, x64_template_proof::Fault,
        coro_lower::Error, xir_spirv::Error, xir_vulkan::Error,
        runtime::MapError, runtime::NoRoom, runtime::SaveError, xirc::Error,
    }
    #[cfg(unix)]
    errors! { xir_wasi::LinkError, xir_wasi::SaveError, xir_wasi::Stop }
}
