//! The passes, in order.

use coro_analysis::Certificate;
use xir_core::{FuncKind, Op, Term, Verified};

use crate::draft::Program;
use crate::passes::*;
use crate::prepared::Prepared;
use crate::segments::Segments;

/// Why a module cannot be prepared.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A coro that can run still holds or calls something of version 2.
    #[error("coro @{0} needs version 2 of XIR, which must be lowered first")]
    NotLowered(String),
    /// A pass made an invalid module, which is a fault of this crate.
    #[error("the module is invalid after `{pass}`: {errors}")]
    Invalid {
        /// The last pass before the verifier ran.
        pass: &'static str,
        /// What the verifier said.
        errors: String,
    },
}

/// Declares the passes: each variant, its name, and how it runs.
macro_rules! passes {
    ($($(#[$doc:meta])* $variant:ident = $name:literal => $run:expr,)*) => {
        /// A rewrite from valid XIR to valid XIR.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Pass { $($(#[$doc])* $variant,)* }

        impl Pass {
            /// Every pass, in the order that they run.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Its name in dumps and file tests.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            fn run(self, program: &mut Program<'_>) {
                let run: fn(&mut Program<'_>) = match self { $(Self::$variant => $run,)* };
                run(program);
            }
        }
    };
}

passes! {
    /// Keeps only the code that the certificate says can run, and ends a block at each call of a `coro`.
    Prune = "prune" => prune::run,
    /// Turns `boundary` Extensions into calls, and gives each other writable binding a slot of its own.
    Handlers = "handlers" => handlers::run,
    /// Inlines each `coro` that has one call site.
    Inline = "inline" => inline::run,
    /// Turns the scalar fields of slots into values.
    Promote = "promote" => |program| program.each(|draft, module, _| promote::run(draft, &module.shapes)),
    /// Sends a call that never suspends to a plain copy of its callee.
    ReadyCalls = "ready-calls" => ready_calls::run,
    /// Passes zero for an argument that the callee never mentions.
    Arguments = "arguments" => arguments::run,
    /// Cuts the remaining slots into the parts that are used together.
    Partition = "partition" => |program| {
        program.each(|draft, module, _| partition::run(draft, &module.shapes));
        program.summarise();
    },
    /// Gives each run-time index a value of its own.
    Indices = "indices" => |program| program.each(|draft, module, _| indices::run(draft, &module.shapes)),
    /// Splits an array of structs into an array for each field.
    Fields = "fields" => |program| program.each_with_slots(|draft, module, _| fields::run(draft, &mut module.shapes)),
    /// Turns an array that only holds literals into a constant table.
    ConstantTables = "constant-tables" => |program| {
        let prefix = program.prefix.clone();
        program.each_with_slots(|draft, module, _| constant_tables::run(draft, module, &prefix));
    },
    /// Sinks the zeroing of each slot to its first use.
    Zeroing = "zeroing" => |program| {
        program.each_with_slots(|draft, module, summaries| zeroing::run(draft, &module.shapes, summaries));
    },
    /// Marks memory that is overwritten before it is read.
    Overwrites = "overwrites" => |program| {
        program.each_with_slots(|draft, module, summaries| overwrites::run(draft, &mut module.shapes, summaries));
    },
    /// Packs an array of `bool`s into bits.
    BitArrays = "bit-arrays" => |program| {
        program.each_with_slots(|draft, module, _| bit_arrays::run(draft, &mut module.shapes));
    },
    /// Hoists narrowing instructions above suspension points, and sinks widening ones below them.
    Narrow = "narrow" => |program| program.each(|draft, module, _| narrow::run(draft, &module.shapes)),
}

/// Prepares the root of `certificate`. The result is verified once, after the last pass.
pub fn prepare(certificate: &Certificate) -> Result<Prepared, Error> {
    run(certificate, |_, _| Ok(()))
}

/// As [`prepare`], but verifies the module after each pass and shows it to `observe`, in the form of
/// [`Prepared::module`].
pub fn prepare_observed(
    certificate: &Certificate,
    mut observe: impl FnMut(Pass, Verified),
) -> Result<Prepared, Error> {
    run(certificate, |pass, program| {
        let mut module = program.module.clone();
        program.drafts.iter().for_each(|draft| module.funcs[draft.id] = draft.func.clone());
        observe(pass, module.verify().map_err(|errors| invalid(pass, errors))?);
        Ok(())
    })
}

fn run(
    certificate: &Certificate,
    mut after: impl FnMut(Pass, &Program<'_>) -> Result<(), Error>,
) -> Result<Prepared, Error> {
    let _span = tracing::info_span!("prepare").entered();
    xir_core::parallel::prepare();
    check_lowered(certificate)?;
    let segments = Segments::new(certificate);
    let mut program = Program::new(&segments);
    for &pass in Pass::ALL {
        pass.run(&mut program);
        after(pass, &program)?;
    }
    Prepared::new(program).map_err(|errors| invalid(Pass::ALL[Pass::ALL.len() - 1], errors))
}

fn invalid(pass: Pass, errors: impl ToString) -> Error {
    Error::Invalid { pass: pass.name(), errors: errors.to_string() }
}

/// Refuses a coro that yields, throws, catches, has children or is recursive. Lowering may leave `arena` references,
/// none of which is live across a suspension.
fn check_lowered(certificate: &Certificate) -> Result<(), Error> {
    let module = certificate.module();
    for &id in certificate.coros().iter().filter(|&&id| module.funcs[id].kind == FuncKind::Coro) {
        let func = &module.funcs[id];
        let is_new = |op: &Op| match *op {
            Op::Alloca { dst } => module.child_in(func, dst).is_some(),
            Op::Invoke(_) | Op::Free { .. } | Op::New(_) | Op::Start(_) | Op::Step(_) => true,
            _ => matches!(op, Op::Receive(_)),
        };
        let leaves = func.blocks.values().any(|block| matches!(block.term, Term::Throw(_) | Term::Yield(_)));
        if !certificate.calls_are_static() || leaves || !func.yields.is_empty() || func.ops().any(is_new) {
            return Err(Error::NotLowered(func.name.clone()));
        }
    }
    Ok(())
}
