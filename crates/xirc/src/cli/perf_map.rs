//! `--perf-map`: the file from which `perf` names this process's machine code.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::process;

use super::Failure;

/// Anyone can put a link where the map belongs, so it is always a new file.
pub(super) fn write(lines: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) -> Result<(), Failure> {
    let path = &format!("/tmp/perf-{}.map", process::id());
    let file =
        File::create_new(path).or_else(|_| fs::remove_file(path).and_then(|()| File::create_new(path)));
    let written = file.map(BufWriter::new).and_then(|mut file| lines(&mut file).and_then(|()| file.flush()));
    written.map_err(|why| Failure::refused(format_args!("cannot write {path}"), why))
}
