//! Saving: finds the present name of each open file.

use std::collections::{HashMap, VecDeque};
use std::io::{self, Seek};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use cap_std::fs::{File, FileExt, Metadata, MetadataExt};

use super::{Content, FORMAT, Kind, Name, Record, SaveError, Unlinked, guest_path};
use crate::Wasi;
use crate::abi::rights;
use crate::descriptors::{Descriptor, Object, Place};

/// What tells one file from all others: its device and its inode.
type Identity = (u64, u64);

fn identity(metadata: &Metadata) -> Identity {
    (metadata.dev(), metadata.ino())
}

impl Wasi {
    /// All that [`Self::restore`] needs, with a version and a checksum. It changes nothing.
    ///
    /// An open file is saved as its name, position and flags. One that has been removed is saved with its bytes.
    pub fn save(&self) -> Result<Vec<u8>, SaveError> {
        let mut saver = Saver { wasi: self, unlinked: Vec::new(), numbers: HashMap::new() };
        let records = self.descriptors.0.iter().map(|it| it.as_ref().map(|it| saver.record(it)).transpose());
        let content = Content {
            descriptors: records.collect::<Result<_, _>>()?,
            args: self.args.clone(),
            env: self.env.clone(),
            folders: self.folders.iter().map(|folder| folder.name.clone()).collect(),
            unlinked: saver.unlinked,
            times: self.clocks.times(),
            polling_since: self.polling_since,
        };
        Ok(FORMAT.wrap(&postcard::to_stdvec(&content).expect("plain data serializes")))
    }
}

struct Saver<'a> {
    wasi: &'a Wasi,
    unlinked: Vec<Unlinked>,
    /// The position of each file in `unlinked`.
    numbers: HashMap<Identity, usize>,
}

impl Saver<'_> {
    fn record(&mut self, descriptor: &Descriptor) -> Result<Record, SaveError> {
        let &Descriptor { ref object, rights, inheriting, flags } = descriptor;
        let kind = match object {
            &Object::Stream(stream) => Kind::Stream(stream),
            Object::File(file, place) => {
                let metadata = file.metadata().map_err(|cause| self.failure(place, cause))?;
                let (name, position) = (self.name(place, &metadata)?, { file }.stream_position().ok());
                if metadata.nlink() > 0 {
                    Kind::File { name, position }
                } else {
                    let contents = self.keep(file, &metadata, rights & rights::FD_READ != 0);
                    let contents = contents.map_err(|cause| self.failure(place, cause))?;
                    Kind::UnlinkedFile { name, contents, position: position.unwrap_or(0) }
                }
            }
            Object::Folder(folder) => {
                let metadata =
                    folder.dir.dir_metadata().map_err(|cause| self.failure(&folder.place, cause))?;
                Kind::Folder {
                    name: self.name(&folder.place, &metadata)?,
                    preopened: folder.preopened,
                    removed: metadata.nlink() == 0 && !folder.preopened,
                    listing: folder.listing.clone(),
                }
            }
        };
        Ok(Record { kind, rights, inheriting, flags })
    }

    /// Saves a file that has no name, once for all its descriptors, and gives its position.
    fn keep(&mut self, file: &File, metadata: &Metadata, readable: bool) -> io::Result<usize> {
        let number = *self.numbers.entry(identity(metadata)).or_insert_with(|| {
            self.unlinked.push(Unlinked { len: metadata.len(), bytes: Vec::new() });
            self.unlinked.len() - 1
        });
        let Unlinked { len, bytes } = &mut self.unlinked[number];
        if readable && bytes.is_empty() {
            let len = usize::try_from(*len).map_err(io::Error::other)?;
            bytes.try_reserve_exact(len)?;
            bytes.resize(len, 0);
            file.read_exact_at(bytes, 0)?;
        }
        Ok(number)
    }

    /// The name of what was opened at `opened`. It may have been renamed since, as may any folder above it, and
    /// by any process. So it is known by its identity, and searched for unless it is still there.
    fn name(&self, opened: &Place, metadata: &Metadata) -> Result<Name, SaveError> {
        let there = self.wasi.folders[opened.folder].dir.metadata(&opened.path);
        let place = match metadata.nlink() == 0 || there.is_ok_and(|it| identity(&it) == identity(metadata)) {
            true => opened.clone(),
            false => self.search(identity(metadata)).ok_or_else(|| SaveError::MovedOut(self.show(opened)))?,
        };
        Ok(Name { folder: place.folder, path: place.path.as_os_str().as_bytes().into() })
    }

    /// Breadth-first search of all folders. It follows no symbolic link, and passes over what it cannot read.
    fn search(&self, wanted: Identity) -> Option<Place> {
        let roots = (0..self.wasi.folders.len()).map(|folder| Place { folder, path: ".".into() });
        let mut pending: VecDeque<_> = roots.collect();
        while let Some(parent) = pending.pop_front() {
            let entries = self.wasi.folders[parent.folder].dir.read_dir(&parent.path);
            for entry in entries.into_iter().flatten().map_while(Result::ok) {
                let Ok(metadata) = entry.metadata() else { continue };
                let place = || parent.join(Path::new(&entry.file_name()));
                if identity(&metadata) == wanted {
                    return Some(place());
                }
                pending.extend(metadata.is_dir().then(place));
            }
        }
        None
    }

    fn show(&self, place: &Place) -> String {
        guest_path(&self.wasi.folders[place.folder].name, &place.path)
    }

    fn failure(&self, place: &Place, cause: io::Error) -> SaveError {
        SaveError::File { path: self.show(place), cause }
    }
}
