//! `--save` and `--restore`.

use std::path::Path;

use coro_runtime::{Frame, SaveError, Saved};
use serde::{Deserialize, Serialize};
use xir_core::host::Buf;
use xir_core::{Type, Verified};

use super::scripts::{Cursors, Script};
use super::values::{Named, Origin, Param, Values};
use crate::cli::{Failure, files};

/// What the command keeps in [`Saved::note`]. A later version is a further variant.
#[derive(Serialize, Deserialize)]
enum Note {
    Version1 {
        /// One for each buffer.
        origins: Vec<Origin>,
        /// The place in each `--ext`, by name.
        cursors: Vec<(String, usize)>,
    },
}

/// All that saving needs from before the run.
pub(super) struct Saver<'a> {
    pub(super) source: &'a Verified,
    pub(super) split: &'a Verified,
    pub(super) origins: Vec<Origin>,
}

impl Saver<'_> {
    /// The file for `frame`.
    pub(super) fn save(
        &self,
        frame: &Frame<'_>,
        buffers: &[Buf<'_>],
        scripts: &[Script],
        cursors: &Cursors,
    ) -> Result<Vec<u8>, Failure> {
        let saved = Saved::new(self.source.seal(), self.split, frame);
        let mut saved = saved.map_err(|why| Failure::refused("cannot save", why))?;
        buffers.iter().for_each(|&buffer| saved.add_buffer(buffer, buffer.len()));
        let cursors = scripts.iter().map(|script| script.name.clone()).zip(cursors.current.clone()).collect();
        let note = Note::Version1 { origins: self.origins.clone(), cursors };
        saved.set_note(postcard::to_stdvec(&note).expect("plain data serializes"));
        Ok(saved.to_bytes())
    }
}

/// A saved instance of the program that is to run.
pub(super) struct Restored {
    name: String,
    pub(super) saved: Saved,
    origins: Vec<Origin>,
    cursors: Vec<(String, usize)>,
}

impl Restored {
    /// Reads the file at `path`, which must hold an instance of `source`, and of `root` if that is given.
    pub(super) fn load(path: &Path, source: &Verified, root: Option<&str>) -> Result<Self, Failure> {
        let (name, bytes) = (files::name(path), files::read(path, files::DATA_BYTES)?);
        let refuse = |why| refuse(&name, why);
        let saved = Saved::from_bytes(&bytes).map_err(refuse)?;
        saved.check(source.seal(), root.unwrap_or(saved.interface().root())).map_err(refuse)?;
        // Another host's note is none of ours, and its instance continues all the same.
        let (origins, cursors) = match postcard::take_from_bytes(saved.note()) {
            Ok((Note::Version1 { origins, cursors }, [])) => (origins, cursors),
            _ => Default::default(),
        };
        Ok(Self { name, saved, origins, cursors })
    }

    /// The buffers to go on with. `texts` are for all of `params`, for their buffers alone, or none.
    pub(super) fn values(&self, params: &[Param], texts: &[String]) -> Result<Values, Failure> {
        let buffers: Vec<_> = params.iter().filter(|param| matches!(param.ty, Type::Buf(_))).collect();
        let carried =
            self.saved.buffers().collect::<Result<Vec<_>, _>>().map_err(|why| refuse(&self.name, why))?;
        let carried = buffers.iter().zip(carried).enumerate().map(|(at, (param, buffer))| Named {
            name: param.name.clone(),
            buffer,
            origin: self.origins.get(at).copied().unwrap_or_default(),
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
        scripts: &[Script],
        cursors: &mut Cursors,
    ) -> Result<(), Failure> {
        for (script, cursor) in scripts.iter().zip(&mut cursors.current) {
            *cursor = self.cursors.iter().find(|(name, _)| *name == script.name).map_or(0, |&(_, at)| at);
        }
        self.saved.restore(frame).map_err(|why| refuse(&self.name, why))
    }
}

fn refuse(name: &str, why: SaveError) -> Failure {
    Failure::refused(format_args!("cannot restore {name}"), why)
}
