//! The stages of vector code, in order.

use coro_runtime::{Isa, Lanes, Native};
use frame_layout::{Interface, Storage};
use lanes_decode_check::Checked;
use xir_core::Verified;

use crate::{Error, Pipeline, Stage};

/// A split module's vector code, and the engine for what that does lane by lane.
#[derive(Debug)]
#[non_exhaustive]
pub struct VectorCode {
    /// The code, or why the program is better run one instance at a time.
    pub vector: Result<Checked, &'static str>,
    /// The scalar code, mapped.
    pub scalar: Native,
}

impl Pipeline {
    /// Every stage, from `source` to a program for [`coro_runtime::schedule::lanes`]. Without an `isa`, it takes the
    /// widest that this processor has, and if there is none it compiles only scalar code.
    ///
    /// Vector code keeps frames in its own way, so the storage and fusing in [`crate::Options::split`] are ignored.
    pub fn compile_lanes(&mut self, source: &Verified, isa: Option<Isa>) -> Result<Lanes, Error> {
        let mut plain = self.options.split.clone();
        (plain.storage, plain.fused, plain.count) = (Storage::Aos, false, false);
        let given = std::mem::replace(&mut self.options.split, plain);
        let split = self.split(source);
        self.options.split = given;
        let (split, interface) = split?.split.into_parts();

        let Some(isa) = isa.or_else(Lanes::widest) else {
            let scalar = self.native(split, interface)?;
            return Ok(Lanes::without_vectors(scalar, "this processor has neither AVX2 nor AVX-512"));
        };
        let VectorCode { vector, scalar } = self.vector_code(split, interface, isa)?;
        match vector {
            Ok(code) => self.run(Stage::Map, || Lanes::map(scalar, code)),
            Err(reason) => Ok(Lanes::without_vectors(scalar, reason)),
        }
    }

    /// Compiles an unfused AoS `split` module for `isa`, which this processor need not have.
    pub fn vector_code(
        &mut self,
        split: Verified,
        interface: Interface,
        isa: Isa,
    ) -> Result<VectorCode, Error> {
        let options = self.options.lanes.clone();
        let lowered =
            self.run(Stage::Lanes, || match lanes_target::lower(&split, &interface, isa, &options) {
                Err(lanes_target::Error::Unsuited(reason)) => Ok(Err(reason)),
                lowered => lowered.map(Ok),
            })?;
        let lanes_target::Lowered { plan, scalar, .. } = match lowered {
            Ok(lowered) => lowered,
            Err(reason) => {
                return Ok(VectorCode { vector: Err(reason), scalar: self.native(split, interface)? });
            }
        };
        self.dump(Stage::Lanes, || &plan);

        let allocation = self.check(Stage::Lanes, "lanes_alloc", || {
            let homes = lanes_alloc::allocate(&plan);
            lanes_alloc::check(plan, homes)
        })?;
        let vector = self.check(Stage::Lanes, "lanes_encode", || {
            let image = lanes_encoder::encode(&allocation);
            lanes_decode_check::check(allocation, image)
        })?;

        let (_, checked) =
            self.checked_code(scalar, &[interface.start(), interface.step(), lanes_target::HELPER])?;
        Ok(VectorCode {
            vector: Ok(vector),
            scalar: self.run(Stage::Map, || Native::map(checked, interface))?,
        })
    }
}
