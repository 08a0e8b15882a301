//! The kernels around the split module's two entries. [`crate::abi`] has the memory that they work on.

/// The offset of a field of one of [`crate::abi`]'s records.
macro_rules! at {
    ($record:ident . $field:ident) => {
        std::mem::offset_of!(crate::abi::$record, $field)
    };
}

mod instance;
mod queues;
mod serial;
mod wavefront;

use coro_abi::Interface;
use rspirv::spirv::Op as Spv;
use xir_core::{Func, Scalar};

use crate::asm::{Place, Val};
use crate::unit::Unit;
use crate::{Extern, Options, Scheduler};

/// The most accesses with which a frame is copied to private memory and back, for the length of a dispatch.
const FRAME_ACCESSES: usize = 128;

/// Whether a kernel works on a copy of the frame.
pub(crate) fn copies_frame(interface: &Interface, options: &Options) -> bool {
    let accesses = interface.frame_bytes() / interface.frame_align().min(4);
    options.scheduler == Scheduler::Serial && interface.lanes() == 1 && accesses <= FRAME_ACCESSES
}

/// Writes the scheduler's kernels, and gives the name of each queue's.
pub(crate) fn write(unit: &mut Unit<'_>) -> Vec<String> {
    match unit.options.scheduler {
        Scheduler::Serial => {
            serial::write(unit);
            Vec::new()
        }
        Scheduler::Wavefront => {
            queues::write(unit);
            wavefront::write(unit)
        }
    }
}

/// Writes the body of the extern `func`, which appends the call to the log.
pub(crate) fn log_call(unit: &mut Unit<'_>, func: Func) {
    let params = unit.passed(func);
    let (args, number) = (unit.asm.take(params.clone()), unit.externs.len() as u64);
    unit.externs.push(Extern { name: unit.module.funcs[func].name.clone(), params });
    // Once the log has overflowed it grows no more, so that its length cannot wrap.
    let (used, capacity) =
        (unit.shared(Spv::AtomicLoad, at!(Control.log_words), None), unit.control(at!(Control.log_capacity)));
    let is_whole = unit.asm.compare(Spv::ULessThanEqual, used, capacity);
    unit.asm.open_if(is_whole);
    let words = unit.asm.constant(Scalar::I32, 1 + args.len() as u64);
    let start = unit.shared(Spv::AtomicIAdd, at!(Control.log_words), Some(words));
    let end = unit.asm.add(start, words);
    let (fits, grew) = (
        unit.asm.compare(Spv::ULessThanEqual, end, capacity),
        unit.asm.compare(Spv::UGreaterThan, end, start),
    );
    let fits = unit.asm.and(fits, grew);
    unit.asm.open_if(fits);
    let (record, instance) = (unit.item(at!(Launch.log), start, 8), unit.asm.get(unit.state.instance));
    let instance = unit.asm.resize(instance, Scalar::I64);
    let head = unit.asm.or(instance, number << 32);
    for (at, value) in [head].into_iter().chain(args).enumerate() {
        let word = unit.asm.resize(value, Scalar::I64);
        unit.write(record, 8 * at, word);
    }
    unit.asm.close_if();
    unit.asm.close_if();
}

impl Unit<'_> {
    /// Defines the kernel `name`, which runs `body` in each invocation whose number is below what `count` gives.
    fn kernel(
        &mut self,
        name: &str,
        count: impl FnOnce(&mut Self) -> Val,
        body: impl FnOnce(&mut Self, Val),
    ) {
        let id = self.asm.id();
        self.asm.begin_function(id, name);
        self.asm.entry_point(id, name);
        self.entry_points.push(name.into());
        let (index, count) = (self.asm.invocation(), count(self));
        let inside = self.asm.compare(Spv::ULessThan, index, count);
        self.when(inside, |unit| body(unit, index));
        self.asm.end_function();
    }

    fn when(&mut self, cond: Val, body: impl FnOnce(&mut Self)) {
        self.asm.open_if(cond);
        body(self);
        self.asm.close_if();
    }

    fn extent(&mut self) -> Val {
        self.asm.launch(at!(Launch.extent), Scalar::I32)
    }

    /// Item `index` of the array whose address is at `offset` in the launch.
    fn item(&mut self, offset: usize, index: Val, size: usize) -> Place {
        let array = self.memory(offset);
        self.asm.element(array, index, size as u64)
    }

    fn slot_record(&mut self, slot: Val) -> Place {
        self.item(at!(Launch.slots), slot, size_of::<crate::abi::Slot>())
    }

    fn queue(&mut self, token: Val) -> Place {
        self.item(at!(Launch.queues), token, size_of::<crate::abi::Queue>())
    }

    /// The tile of `slot` on the device, and its lane.
    fn tile(&mut self, slot: Val) -> (Place, Val) {
        let lanes = self.interface.lanes() as u64;
        let (index, lane) =
            (self.asm.binary(Spv::UDiv, slot, lanes), self.asm.binary(Spv::UMod, slot, lanes));
        (self.item(at!(Launch.frames), index, self.interface.tile_bytes()), lane)
    }

    /// The `u32` at `offset` in `record`.
    fn read(&mut self, record: Place, offset: usize) -> Val {
        self.read_as(record, offset, Scalar::I32)
    }

    fn read_as(&mut self, record: Place, offset: usize, ty: Scalar) -> Val {
        let field = self.asm.offset(record, offset as u64);
        self.asm.load(field, ty)
    }

    fn write(&mut self, record: Place, offset: usize, value: Val) {
        let field = self.asm.offset(record, offset as u64);
        self.asm.store(field, value);
    }

    /// A field of the control block that no invocation of this dispatch changes.
    fn control(&mut self, offset: usize) -> Val {
        let control = self.memory(at!(Launch.control));
        self.read(control, offset)
    }

    /// An atomic operation on a field of the control block, which gives its old value.
    fn shared(&mut self, op: Spv, offset: usize, operand: Option<Val>) -> Val {
        let control = self.memory(at!(Launch.control));
        let field = self.asm.offset(control, offset as u64);
        self.asm.atomic(op, field.at, operand)
    }

    /// The next number from a counter of the control block.
    fn draw(&mut self, offset: usize) -> Val {
        let one = self.asm.constant(Scalar::I32, 1);
        self.shared(Spv::AtomicIAdd, offset, Some(one))
    }
}
