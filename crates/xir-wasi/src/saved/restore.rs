//! Restoring: opens each file again, without creating or changing anything in a folder.

use std::ffi::OsString;
use std::io::{self, Seek, SeekFrom, Write};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::sync::Arc;

use cap_std::fs::{Dir, File};

use super::{Content, FORMAT, Kind, Name, Record, SaveError, Unlinked, guest_path};
use crate::abi::fdflags;
use crate::clocks::Clocks;
use crate::descriptors::{Descriptor, Descriptors, Object, OpenFolder, Place, open_options, set_flags};
use crate::{Folder, Wasi};

impl Wasi {
    /// The state that [`Self::save`] gave as `bytes`.
    ///
    /// Each folder that the program had must be among `folders`. They are matched by their guest names, so they
    /// may have moved. The program does not get the others.
    pub fn restore(bytes: &[u8], folders: &[Folder]) -> Result<Self, SaveError> {
        let content: Content = match postcard::take_from_bytes(FORMAT.open(bytes)?.1) {
            Ok((content, [])) => content,
            _ => return Err(SaveError::Malformed),
        };
        let folders = match_folders(content.folders, folders)?;
        let restorer = Restorer { folders: &folders, unlinked: &content.unlinked, scratch: None };
        let descriptors = restorer.descriptors(content.descriptors)?;
        let Content { args, env, times, polling_since, .. } = content;
        Ok(Self { args, env, folders, descriptors, clocks: Clocks::showing(times), polling_since })
    }
}

/// Folders of one name are matched in order.
fn match_folders(names: Vec<String>, given: &[Folder]) -> Result<Vec<Folder>, SaveError> {
    let mut given = given.to_vec();
    let find = |name: String| match given.iter().position(|it| Path::new(&it.name) == Path::new(&name)) {
        Some(at) => Ok(Folder { name, dir: given.remove(at).dir }),
        None => Err(SaveError::NoFolder(name)),
    };
    names.into_iter().map(find).collect()
}

struct Restorer<'a> {
    folders: &'a [Folder],
    unlinked: &'a [Unlinked],
    /// Where that which has no name is made and opened. It is removed with all in it once restoring ends.
    scratch: Option<(Dir, tempfile::TempDir)>,
}

impl Restorer<'_> {
    fn descriptors(mut self, records: Vec<Option<Record>>) -> Result<Descriptors, SaveError> {
        let descriptors = records.into_iter().map(|it| it.map(|it| self.descriptor(it)).transpose());
        descriptors.collect::<Result<_, _>>().map(Descriptors)
    }

    fn descriptor(&mut self, record: Record) -> Result<Descriptor, SaveError> {
        let Record { kind, rights, inheriting, flags } = record;
        let open = |dir: &Dir, path: &Path, position| open_file(dir, path, rights, flags, position);
        let object = match kind {
            Kind::Stream(stream) => Object::Stream(stream),
            Kind::File { name, position } => {
                let place = self.place(name)?;
                let file = open(&self.folders[place.folder].dir, &place.path, position);
                Object::File(self.blame(&place, file)?, place)
            }
            Kind::UnlinkedFile { name, contents, position } => {
                let (place, path) = (self.place(name)?, contents.to_string());
                let contents = self.unlinked.get(contents).ok_or(SaveError::Malformed)?;
                let file = self.scratch().and_then(|dir| {
                    create_once(dir, &path, contents)?;
                    open(dir, path.as_ref(), Some(position))
                });
                Object::File(self.blame(&place, file)?, place)
            }
            Kind::Folder { name, preopened, removed, listing } => {
                let place = self.place(name)?;
                let dir = match &self.folders[place.folder].dir {
                    given if preopened => Ok(given.clone()),
                    _ if removed => self.scratch().and_then(removed_folder).map(Arc::new),
                    given => given.open_dir(&place.path).map(Arc::new),
                };
                Object::Folder(OpenFolder { dir: self.blame(&place, dir)?, place, preopened, listing })
            }
        };
        Ok(Descriptor { object, rights, inheriting, flags })
    }

    fn place(&self, Name { folder, path }: Name) -> Result<Place, SaveError> {
        self.folders.get(folder).ok_or(SaveError::Malformed)?;
        Ok(Place { folder, path: OsString::from_vec(path).into() })
    }

    fn blame<T>(&self, place: &Place, outcome: io::Result<T>) -> Result<T, SaveError> {
        let path = || guest_path(&self.folders[place.folder].name, &place.path);
        outcome.map_err(|cause| SaveError::File { path: path(), cause })
    }

    fn scratch(&mut self) -> io::Result<&Dir> {
        let scratch = match self.scratch.take() {
            Some(scratch) => scratch,
            None => {
                let folder = tempfile::tempdir()?;
                (Dir::open_ambient_dir(folder.path(), cap_std::ambient_authority())?, folder)
            }
        };
        Ok(&self.scratch.insert(scratch).0)
    }
}

fn open_file(dir: &Dir, path: &Path, rights: u64, flags: u32, position: Option<u64>) -> io::Result<File> {
    // A named pipe with nobody at its other end must not hold restoring up.
    let mut file = dir.open_with(path, &open_options(rights, flags | fdflags::NONBLOCK, true))?;
    if file.metadata()?.is_dir() {
        return Err(io::ErrorKind::IsADirectory.into());
    }
    set_flags(&file, flags)?;
    if let Some(position) = position {
        file.seek(SeekFrom::Start(position))?;
    }
    Ok(file)
}

fn create_once(dir: &Dir, path: &str, contents: &Unlinked) -> io::Result<()> {
    if dir.exists(path) {
        return Ok(());
    }
    let mut file = dir.create(path)?;
    file.write_all(&contents.bytes)?;
    file.set_len(contents.len)
}

/// An open folder that no longer exists, in which nothing can be made.
fn removed_folder(scratch: &Dir) -> io::Result<Dir> {
    scratch.create_dir("removed")?;
    let dir = scratch.open_dir("removed")?;
    scratch.remove_dir("removed").map(|()| dir)
}
