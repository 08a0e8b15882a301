//! A program reaches only the folder that it was given. What it must not reach lies beside that, in the test's own.

use std::fs;
use std::os::unix::fs::symlink;

use crate::guest::{errno::*, *};

/// A guest with `outside/secret` beside its folder, and the paths that lead to `outside`.
fn surrounded() -> (Guest, Vec<String>) {
    let it = Guest::new();
    let outside = it.root.path().join("outside");
    fs::create_dir_all(outside.join("empty")).unwrap();
    fs::write(outside.join("secret"), "kept").unwrap();
    symlink("secret", outside.join("link")).unwrap();
    fs::create_dir(it.host("sub")).unwrap();
    fs::write(it.host("own"), "").unwrap();
    symlink("../outside", it.host("relative")).unwrap();
    symlink(&outside, it.host("absolute")).unwrap();
    symlink("../relative", it.host("sub/chain")).unwrap();
    symlink("../outside/secret", it.host("direct")).unwrap();
    symlink("../outside/new", it.host("dangling")).unwrap();
    let ways =
        ["../outside", "sub/../../outside", "relative", "absolute", "sub/chain", outside.to_str().unwrap()];
    (it, ways.map(String::from).into())
}

fn assert_untouched(it: &Guest) {
    let outside = it.root.path().join("outside");
    assert_eq!(fs::read_dir(&outside).unwrap().count(), 3);
    assert_eq!(fs::read(outside.join("secret")).unwrap(), b"kept");
    assert_ne!(fs::metadata(outside.join("secret")).unwrap().modified().unwrap(), std::time::UNIX_EPOCH);
}

#[test]
fn no_call_follows_a_path_out_of_the_folder() {
    let (mut it, ways) = surrounded();
    for way in ways {
        let [secret, new, empty, link] =
            ["secret", "new", "empty", "link"].map(|name| format!("{way}/{name}"));
        let outcomes = [
            it.open(&secret, 0, READ).map(drop),
            it.open(&secret, TRUNC, WRITE).map(drop),
            it.open(&new, CREAT, WRITE).map(drop),
            it.open(&way, DIRECTORY, READ).map(drop),
            it.at("path_create_directory", &[DATA], &new, &[]),
            it.at("path_remove_directory", &[DATA], &empty, &[]),
            it.at("path_unlink_file", &[DATA], &secret, &[]),
            it.at("path_filestat_get", &[DATA, 0], &secret, &[OUT]),
            it.at("path_filestat_set_times", &[DATA, 0], &secret, &[0, 0, 4]),
            it.at("path_readlink", &[DATA], &link, &[BYTES, 99, OUT]),
            it.symlink("own", &new),
            it.rename(&secret, "taken"),
            it.rename("own", &new),
            it.link(0, &secret, "taken"),
            it.link(0, "own", &new),
        ];
        assert_eq!(outcomes, [Err(PERM); 15], "{way}");
    }
    assert_untouched(&it);
}

#[test]
fn no_call_follows_a_last_link_out_of_the_folder() {
    let (mut it, _) = surrounded();
    assert_eq!(it.open("direct", TRUNC, READ | WRITE), Err(PERM));
    assert_eq!(it.open("dangling", CREAT, WRITE), Err(PERM));
    assert_eq!(it.at("path_filestat_get", &[DATA, FOLLOW], "direct", &[OUT]), Err(PERM));
    assert_eq!(it.at("path_filestat_set_times", &[DATA, FOLLOW], "direct", &[0, 0, 4]), Err(PERM));
    assert_eq!(it.link(FOLLOW, "direct", "taken"), Err(PERM));
    // A slash at the end makes the system follow a link that it was told not to follow.
    assert_eq!(it.at("path_filestat_get", &[DATA, 0], "relative/", &[OUT]), Err(PERM));
    assert!(it.at("path_filestat_set_times", &[DATA, 0], "relative/", &[0, 0, 4]).is_err());
    // The link itself is the program's.
    assert_eq!(it.at("path_filestat_set_times", &[DATA, 0], "direct", &[0, 0, 4]), Ok(()));
    assert_eq!(it.at("path_unlink_file", &[DATA], "direct", &[]), Ok(()));
    assert_untouched(&it);
}

#[test]
fn a_link_that_the_program_makes_leads_no_further() {
    let (mut it, _) = surrounded();
    it.symlink("../outside/secret", "made").unwrap();
    assert_eq!(it.open("made", 0, READ), Err(PERM));
    assert_eq!(it.open("..", DIRECTORY, READ), Err(PERM));
    let sub = it.open("sub", DIRECTORY, READ).unwrap();
    assert_eq!(it.open_in(sub, "../own", 0, READ, 0), Err(PERM));
    assert!(it.open("sub/../own", 0, READ).is_ok());
}

#[test]
fn a_saved_file_that_became_a_link_is_not_followed_out() {
    let (mut it, _) = surrounded();
    it.open("own", 0, READ | WRITE).unwrap();
    let saved = it.wasi.save().unwrap();
    fs::rename(it.host("direct"), it.host("own")).unwrap();
    let folder = xir_wasi::Folder::open(it.host(""), "/data").unwrap();
    let refusal = xir_wasi::Wasi::restore(&saved, &[folder]).unwrap_err().to_string();
    assert!(refusal.contains("`/data/own`") && refusal.contains("outside"), "{refusal}");
}
