//! The calls of externs that kernels have logged.

use xir_core::host::{Arg, Fault, Host, Link};
use xir_core::{Const, Type};
use xir_spirv::Extern;

/// One logged call.
#[derive(Clone, Copy)]
pub(crate) struct Call<'l> {
    pub(crate) instance: u32,
    callee: usize,
    args: &'l [u64],
}

/// A module's externs, linked to a host.
pub(crate) struct Externs<'a> {
    all: &'a [Extern],
    links: Vec<Option<Link>>,
    args: Vec<Arg<'static>>,
}

impl<'a> Externs<'a> {
    pub(crate) fn link(all: &'a [Extern], host: &mut impl Host) -> Self {
        let link = |it: &Extern| {
            host.link_extern(&it.name, &it.params.iter().map(|&ty| Type::Scalar(ty)).collect::<Vec<_>>(), &[])
        };
        Self { all, links: all.iter().map(link).collect(), args: Vec::new() }
    }

    /// The calls in `log`, instance by instance, and each instance's in its own order.
    pub(crate) fn calls<'l>(&self, mut log: &'l [u64]) -> Vec<Call<'l>> {
        let mut calls = Vec::new();
        while let Some((&head, rest)) = log.split_first() {
            let (callee, args) =
                ((head >> 32) as usize, &rest[..self.all[(head >> 32) as usize].params.len()]);
            calls.push(Call { instance: head as u32, callee, args });
            log = &rest[args.len()..];
        }
        calls.sort_by_key(|call| call.instance);
        calls
    }

    pub(crate) fn make(&mut self, call: Call<'_>, host: &mut impl Host) -> Result<(), Fault> {
        let Extern { name, params, .. } = &self.all[call.callee];
        let link = self.links[call.callee].ok_or_else(|| Fault::NoExtern(name.as_str().into()))?;
        self.args.clear();
        self.args.extend(params.iter().zip(call.args).map(|(&ty, &bits)| Arg::Scalar(Const::new(ty, bits))));
        host.call(link, &self.args, &mut [])
    }
}
