//! Saving and restoring.

use std::fs;

use xir_core::Envelope;
use xir_wasi::{Folder, SaveError, Wasi};

use crate::guest::{errno::*, *};

fn restore(it: &Guest, saved: &[u8]) -> Result<Wasi, SaveError> {
    Wasi::restore(saved, &[Folder::open(it.host(""), "/data").unwrap()])
}

/// Saves, moves the folder, and restores.
fn hop(it: &mut Guest) {
    let (saved, moved) = (it.wasi.save().unwrap(), tempfile::tempdir().unwrap());
    it.wasi = Wasi::new();
    fs::rename(it.root.path().join("data"), moved.path().join("data")).unwrap();
    it.root = moved;
    it.wasi = restore(it, &saved).unwrap();
}

#[test]
fn descriptors_keep_their_numbers_positions_and_flags() {
    let mut it = Guest::new();
    it.wasi.arg("name").env("A", "b");
    let gap = it.open("gap", CREAT, WRITE).unwrap();
    let notes = it.open("notes", CREAT | TRUNC, READ | WRITE).unwrap();
    let log = it.open_in(DATA, "notes", 0, WRITE, APPEND).unwrap();
    it.write(notes, "0123").unwrap();
    it.number("fd_seek", &[notes, 1, 0]).unwrap();
    it.call("fd_close", &[gap]).unwrap();
    let before = it.number("clock_time_get", &[1, 0]).unwrap();
    hop(&mut it);
    it.write(log, "!").unwrap();
    assert_eq!(it.read(notes, 9).unwrap(), "123!");
    assert_eq!((it.read(log, 1), it.read(gap, 1)), (Err(BADF), Err(BADF)));
    assert!(it.number("clock_time_get", &[1, 0]).unwrap() >= before);
    it.call("environ_get", &[OUT, BYTES]).unwrap();
    assert_eq!(it.text(BYTES, 4), "A=b\0");
}

#[test]
fn a_file_is_found_after_it_or_a_folder_above_it_was_renamed() {
    let mut it = Guest::new();
    fs::create_dir_all(it.host("a/b")).unwrap();
    let folder = it.open("a/b", DIRECTORY, READ).unwrap();
    let file = it.open_in(folder, "file", CREAT, WRITE, 0).unwrap();
    it.rename("a", "c").unwrap();
    it.rename("c/b/file", "c/b/renamed").unwrap();
    fs::create_dir_all(it.host("a/b")).unwrap();
    fs::write(it.host("a/b/file"), "another").unwrap();
    hop(&mut it);
    it.write(file, "still").unwrap();
    let again = it.open_in(folder, "renamed", 0, READ, 0).unwrap();
    assert_eq!(it.read(again, 9).unwrap(), "still");
}

#[test]
fn what_the_program_removed_but_keeps_open_is_carried() {
    let mut it = Guest::new();
    fs::create_dir(it.host("gone")).unwrap();
    let folder = it.open("gone", DIRECTORY, READ).unwrap();
    let [writer, reader] = [WRITE, READ].map(|rights| it.open("gone/temporary", CREAT, rights).unwrap());
    it.write(writer, "one").unwrap();
    it.at("path_unlink_file", &[DATA], "gone/temporary", &[]).unwrap();
    it.at("path_remove_directory", &[DATA], "gone", &[]).unwrap();
    hop(&mut it);
    it.write(writer, " two").unwrap();
    hop(&mut it);
    assert_eq!(it.read(reader, 9).unwrap(), "one two");
    assert_eq!(it.open_in(folder, "new", CREAT, WRITE, 0), Err(NOENT));
    assert_eq!(fs::read_dir(it.host("")).unwrap().count(), 0);
}

#[test]
fn a_listing_goes_on_where_it_was() {
    let mut it = Guest::new();
    ["a", "b"].iter().for_each(|name| fs::write(it.host(name), "").unwrap());
    it.entry(DATA, 0).unwrap();
    let (first, cookie) = it.entry(DATA, 2).unwrap();
    it.at("path_unlink_file", &[DATA], &first, &[]).unwrap();
    hop(&mut it);
    assert_eq!(it.entry(DATA, cookie).unwrap().0, if first == "a" { "b" } else { "a" });
}

#[test]
fn each_refusal_names_its_cause() {
    let mut it = Guest::new();
    it.open("file", CREAT, WRITE).unwrap();
    let saved = it.wasi.save().unwrap();
    let host = it.root.path().as_os_str().as_encoded_bytes();
    assert!(!saved.windows(host.len()).any(|window| window == host), "it holds no path of the host");

    let lacking = Wasi::restore(&saved, &[Folder::open(it.host(""), "/other").unwrap()]);
    assert_eq!(lacking.unwrap_err().to_string(), "it had the folder `/data`, which was not given");
    fs::rename(it.host("file"), it.root.path().join("away")).unwrap();
    let gone = restore(&it, &saved).unwrap_err().to_string();
    assert!(gone.starts_with("its open file `/data/file`: No such file"), "{gone}");
    assert!(!it.host("file").exists());
    assert!(matches!(it.wasi.save(), Err(SaveError::MovedOut(path)) if path == "/data/file"));
    assert!(matches!(restore(&it, &saved[..saved.len() - 1]), Err(SaveError::Envelope(_))));
}

#[test]
fn no_changed_byte_panics() {
    let mut it = Guest::new();
    it.open("kept", CREAT, READ | WRITE).unwrap();
    it.open("removed", CREAT, READ | WRITE).unwrap();
    it.at("path_unlink_file", &[DATA], "removed", &[]).unwrap();
    let (saved, format) = (it.wasi.save().unwrap(), Envelope::new(*b"\x89XIRWASI", 1));
    let (payload, mut opened) = (format.open(&saved).unwrap().1, 0);
    for (at, change) in (0..payload.len()).flat_map(|at| [1, 2, 0x80].map(|change| (at, change))) {
        let mut changed = payload.to_vec();
        changed[at] ^= change;
        let Ok(wasi) = restore(&it, &format.wrap(&changed)) else { continue };
        it.wasi = wasi;
        it.pipes.ended = true;
        for fd in 0..6 {
            let _ = (it.read(fd, 1), it.write(fd, "x"), it.number("fd_prestat_get", &[fd]), it.wasi.save());
        }
        opened += 1;
    }
    assert!(opened > 20, "only {opened} variants opened");
}

#[test]
fn a_state_of_version_1_is_restored() {
    let saved =
        fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures/formats/version-1.wasi")).unwrap();
    let mut it = Guest::new();
    fs::write(it.host("log"), "one ").unwrap();
    it.wasi = Wasi::restore(&saved, &[Folder::open(it.host(""), "/d").unwrap()]).unwrap();
    it.write(DATA + 1, "two").unwrap();
    assert_eq!(fs::read(it.host("log")).unwrap(), b"one two");
    it.call("args_get", &[OUT, BYTES]).unwrap();
    assert_eq!(it.text(BYTES, 20), "sample.wasi.wat\0arg\0");
}
