//! A host for generated programs.

use xir_core::host::{Arg, Fault, Host, Link};
use xir_core::{Access, Const, Scalar, Type};

/// A host that has every extern and handler, and notes what it sees. What a handler writes depends on all that
/// came before, so two engines that differ once go on differing.
#[derive(Clone, Debug, Default)]
pub struct Recorder {
    names: Vec<String>,
    log: Vec<(String, Vec<Const>)>,
    state: u64,
}

impl Recorder {
    /// Each call of an extern or handler, with its scalars.
    pub fn log(&self) -> &[(String, Vec<Const>)] {
        &self.log
    }

    fn link(&mut self, name: &str) -> Option<Link> {
        self.names.push(name.into());
        Some(self.names.len() - 1)
    }

    fn note(&mut self, link: Link, values: Vec<Const>) {
        self.state =
            values.iter().fold(self.state + 1, |state, value| state.wrapping_mul(31) ^ value.bits()) >> 1;
        self.log.push((self.names[link].clone(), values));
    }
}

impl Host for Recorder {
    fn link_extern(&mut self, name: &str, _: &[Type], _: &[Scalar]) -> Option<Link> {
        self.link(name)
    }

    fn link_handler(&mut self, name: &str, _: &[(Access, Scalar)]) -> Option<Link> {
        self.link(name)
    }

    fn call(&mut self, link: Link, args: &[Arg<'_>], _: &mut [Const]) -> Result<(), Fault> {
        self.note(link, args.iter().filter_map(|arg| arg.scalar()).collect());
        Ok(())
    }

    fn handle(&mut self, link: Link, values: &mut [Const]) -> Result<(), Fault> {
        self.note(link, values.to_vec());
        let mut rng = fastrand::Rng::with_seed(self.state);
        values.iter_mut().for_each(|value| *value = Const::new(value.ty(), rng.u64(..4)));
        Ok(())
    }
}
