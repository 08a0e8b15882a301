//! `--save` and `--restore`.

use std::path::Path;

use coro_runtime::{Frame, SaveError, Saved};
use serde::{Deserialize, Serialize};
use xir_core::host::{Buf, Buffer};
use xir_core::{Type, Verified};

use super::scripts::{Place, Script};
use super::values::{Named, Origin, Param, Values};
use crate::cli::input::Input;
use crate::cli::{Failure, files};

/// What the command keeps in [`Saved::note`]. A later version is a further variant.
#[derive(Serialize, Deserialize)]
enum Note {
    Version1 {
        /// One for each buffer.
        origins: Vec<Origin>,
        /// The place in each `--ext`, by name.
        cursors: Vec<(String, usize)>,
        /// The values of `--suspend`.
        suspend: Vec<String>,
    },
    Version2(Kept),
}

/// What version 1 has, and the places in `--send` and `--throw`.
#[derive(Default, Serialize, Deserialize)]
struct Kept {
    origins: Vec<Origin>,
    cursors: Vec<(String, usize)>,
    suspend: Vec<String>,
    sent: usize,
    suspensions: u64,
}

/// All that saving needs from before the run.
pub(super) struct Saver<'a> {
    pub(super) input: &'a Input,
    pub(super) split: &'a Verified,
    pub(super) origins: Vec<Origin>,
    pub(super) suspend: &'a [String],
}

impl Saver<'_> {
    /// The file for `frame`.
    pub(super) fn save(
        &self,
        frame: &Frame<'_>,
        buffers: &[Buf<'_>],
        scripts: &[(String, Script)],
        place: &Place,
    ) -> Result<Vec<u8>, Failure> {
        let saved = Saved::new(self.input.origin(), self.split, frame);
        let mut saved = saved.map_err(|why| Failure::refused("cannot save", why))?;
        for (at, &buffer) in buffers.iter().enumerate() {
            let manifest = self.input.manifest.as_ref().filter(|_| at + 1 == buffers.len());
            saved.add_buffer(buffer, manifest.map_or(buffer.len(), |manifest| manifest.used(buffer)));
        }
        let cursors = scripts.iter().map(|script| script.0.clone()).zip(place.scripts.clone()).collect();
        let note = Note::Version2(Kept {
            origins: self.origins.clone(),
            cursors,
            suspend: self.suspend.to_vec(),
            sent: place.sent,
            suspensions: place.suspensions,
        });
        saved.set_note(postcard::to_stdvec(&note).expect("plain data serializes"));
        Ok(saved.to_bytes())
    }
}

/// A saved instance of the program that is to run.
pub(super) struct Restored {
    name: String,
    pub(super) saved: Saved,
    kept: Kept,
}

impl Restored {
    /// Reads the file at `path`.
    pub(super) fn load(path: &Path) -> Result<Self, Failure> {
        let (name, bytes) = (files::name(path), files::read(path, files::DATA_BYTES)?);
        let saved = Saved::from_bytes(&bytes).map_err(|why| refuse(&name, why))?;
        // Another host's note is none of ours, and its instance continues all the same.
        let kept = match postcard::take_from_bytes(saved.note()) {
            Ok((Note::Version1 { origins, cursors, suspend }, [])) => {
                Kept { origins, cursors, suspend, ..Kept::default() }
            }
            Ok((Note::Version2(kept), [])) => kept,
            _ => Kept::default(),
        };
        Ok(Self { name, saved, kept })
    }

    /// The values of `--suspend` that it was started with.
    pub(super) fn suspend(&self) -> &Vec<String> {
        &self.kept.suspend
    }

    /// Its root, if it is an instance of `input`. That must be the root of `input` too, but a default one of
    /// WebAssembly binds only if it was `named`.
    pub(super) fn root(&self, input: &Input, named: bool) -> Result<&str, Failure> {
        let own = self.saved.interface().root();
        let wanted = input.root.as_deref().filter(|_| named || input.manifest.is_none()).unwrap_or(own);
        self.saved.check(input.origin(), wanted).map(|()| own).map_err(|why| refuse(&self.name, why))
    }

    /// The last buffer that it carries.
    pub(super) fn last_buffer(&self) -> Result<Buffer, Failure> {
        let last = self.saved.buffers().last().unwrap_or(Err(SaveError::Malformed));
        last.map_err(|why| refuse(&self.name, why))
    }

    /// The buffers to go on with. `texts` are for all of `params`, for their buffers alone, or none.
    pub(super) fn values(&self, params: &[Param], texts: &[String]) -> Result<Values, Failure> {
        let buffers: Vec<_> = params.iter().filter(|param| matches!(param.ty, Type::Buf(_))).collect();
        let carried: Result<Vec<_>, _> = self.saved.buffers().take(buffers.len()).collect();
        let carried = carried.map_err(|why| refuse(&self.name, why))?;
        let carried = buffers.iter().zip(carried).enumerate().map(|(at, (param, buffer))| Named {
            name: param.name.clone(),
            buffer,
            origin: self.kept.origins.get(at).copied().unwrap_or_default(),
        });
        if texts.is_empty() && carried.len() == buffers.len() {
            return Ok(Values { scalars: Vec::new(), buffers: carried.collect() });
        }
        let mut values = match texts.len() == buffers.len() {
            true => Values::parse(buffers.iter().copied(), texts)?,
            false => Values::parse(params, texts)?,
        };
        for (given, carried) in values.buffers.iter_mut().zip(carried) {
            if given.origin == carried.origin {
                *given = carried;
            }
        }
        Ok(values)
    }

    /// Puts the instance into `frame`, and each script where it was.
    pub(super) fn apply(
        &self,
        frame: &mut Frame<'_>,
        scripts: &[(String, Script)],
        place: &mut Place,
    ) -> Result<(), Failure> {
        for (script, cursor) in scripts.iter().zip(&mut place.scripts) {
            *cursor = self.kept.cursors.iter().find(|(name, _)| *name == script.0).map_or(0, |&(_, at)| at);
        }
        (place.sent, place.suspensions) = (self.kept.sent, self.kept.suspensions);
        self.saved.restore(frame).map_err(|why| refuse(&self.name, why))
    }
}

fn refuse(name: &str, why: SaveError) -> Failure {
    Failure::refused(format_args!("cannot restore {name}"), why)
}
