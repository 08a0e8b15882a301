//! Cuts the edge of each site of one function: one end saves a record and unwinds, and an entry leads back to the other.
//!
//! There are two ways to lay that out.
//!
//! - *Shared*: one body serves calls and resumptions, and tests a flag at its entry. Its sites share their code, and
//!   reach the record in the stage. This adds little code, which suits the thousands of functions of a real program.
//! - *Copied*: calls enter a body with no way back. A copy takes the record by `ref` and leaves it in the chain, so to
//!   suspend again it only stores. This suits generators, which do little between suspensions.

use std::fmt::Display;

use rayon::prelude::*;
use xir_core::entity::{EntityRef, SecondaryMap};
use xir_core::{Block, Func, Function, Module, Type, Value, ssa};

use super::check::{Claim, Record, Witness, check};
use super::driver::{Driver, Entry, SiteInfo};
use super::emit::{Emitter, Storage};
use super::plan::Plan;
use super::sites::Site;
use crate::arena::{Arena, RESUMING};
use crate::buffers::Buffers;
use crate::code::Code;
use crate::program::Program;
use crate::{Activation, Error};

/// Sites of a copied function share no code, so it is copied only while its records hold at most this many values for
/// each of its instructions.
const WEIGHT_PER_INSTRUCTION: usize = 2;

/// A function whose sites are cut, but which is not yet checked or in SSA form.
pub(super) struct Cut {
    /// The functions that calls and resumptions enter, which may be the same.
    called: Func,
    resumed: Func,
    witness: Witness,
    /// The values that the ways back define again.
    variables: Vec<Value>,
}

/// Rewrites `id`, and tells the driver of its `sites`, if one can run. It is copied if that is `wanted` and cheap.
pub(super) fn cut(
    program: &mut Program,
    id: Func,
    sites: &[Site],
    wanted: bool,
    buffers: &mut Buffers,
    driver: &mut Driver,
) -> Result<Option<Cut>, Error> {
    let module = &mut program.module;
    let Some(plan) = Plan::new(&mut module.funcs[id], &mut module.shapes, sites, buffers.tags(id))? else {
        return Ok(None);
    };
    let first_number = driver.next_number();
    let mut bytes: Vec<u32> = plan.sites.iter().map(|&(node, _)| plan.places[node].end).collect();
    let is_cheap =
        plan.tags.is_empty() && plan.weight <= WEIGHT_PER_INSTRUCTION * module.funcs[id].inst_count();
    let emit = |program: &mut Program, func, storage| {
        Emitter {
            code: Code::new(program, func, Block::ENTRY),
            plan: &plan,
            storage,
            first_number,
            staged: Default::default(),
        }
        .emit();
    };

    let (resumer, entry, record) = if wanted && is_cheap {
        // One block must serve each of its sites in turn.
        let size = Arena::rounded(bytes.iter().copied().max().unwrap_or(0));
        bytes.fill(size);
        let (shape, link) = (Arena::shape(program, size)?, driver.link(program, size));
        let mut copy = program.module.funcs[id].clone();
        copy.name = program.fresh_name(&format!("{}.resume", copy.name));
        let record: Value = copy.values.var(Type::Ref(shape));
        copy.params.push(record);
        let copy = program.module.funcs.push(copy);
        buffers.share(id, copy);
        emit(program, id, Storage::Fresh { link, shape });
        emit(program, copy, Storage::InPlace(record));
        (copy, Entry::Copy(copy), Record::Block { link, param: record })
    } else {
        emit(program, id, Storage::Stage { offset: driver.stage, push: driver.push });
        (
            id,
            Entry::Shared,
            Record::Stage { offset: driver.stage.into(), flag: RESUMING.0.into(), push: driver.push },
        )
    };

    let mut claims = Vec::new();
    for ((&(leaf, site), bytes), number) in plan.sites.iter().zip(bytes).zip(first_number..) {
        let values = &program.module.funcs[id].values;
        let slots = plan
            .path(leaf)
            .flat_map(|node| plan.fields(node))
            .filter(|field| values.scalar(field.0).is_none());
        let activation =
            Activation { func: id, pos: site.pos, slots: slots.collect(), precedes_callee: site.calls_again };
        driver.add_site(SiteInfo { activation, entry, bytes, handles_throws: site.handles_throws });
        claims.push(Claim { number, bytes: bytes.into(), save: site.save, resume: site.resume });
    }
    let witness = Witness {
        record,
        tags: plan.tags.iter().map(|&(tag, offset)| (tag, offset.into())).collect(),
        sites: claims,
    };
    let values = &program.module.funcs[resumer].values;
    let variables = plan.saved.iter().filter(|&value| values.scalar(value).is_some()).collect();
    Ok(Some(Cut { called: id, resumed: resumer, witness, variables }))
}

/// Checks each of `cuts`, and then puts it into SSA form. The functions are independent, and are handled in parallel.
pub(super) fn finish(module: &mut Module, cuts: &[Cut]) -> Result<(), Error> {
    let failed =
        |func: &Function, cause: &dyn Display| Error::Internal(format!("in @{}, {cause}", func.name));
    let failure = cuts.par_iter().find_map_first(|cut| {
        let (called, resumed) = (&module.funcs[cut.called], &module.funcs[cut.resumed]);
        check(called, resumed, &module.shapes, &cut.witness).err().map(|fault| failed(called, &fault))
    });
    failure.map_or(Ok(()), Err)?;

    let variables: SecondaryMap<Func, &[Value]> =
        cuts.iter().map(|cut| (cut.resumed, &cut.variables[..])).collect();
    let funcs = module.funcs.values_mut().into_slice().par_iter_mut().enumerate();
    let failure = funcs.find_map_first(|(at, func)| {
        ssa::construct(func, variables[Func::new(at)]).err().map(|error| failed(func, &error))
    });
    failure.map_or(Ok(()), Err)
}
