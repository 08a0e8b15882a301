//! Files, folders and links.

use std::fs;

use crate::guest::{errno::*, *};

#[test]
fn a_file_is_written_sought_read_and_resized() {
    let mut it = Guest::new();
    let fd = it.open("notes", CREAT | EXCL, READ | WRITE).unwrap();
    assert_eq!((fd, it.write(fd, "0123456789")), (4, Ok(10)));
    assert_eq!(it.number("fd_seek", &[fd, -4_i64 as u64, 2]), Ok(6));
    assert_eq!(it.read(fd, 2).unwrap(), "67");
    assert_eq!(it.number("fd_pwrite", &[fd, VECTOR, 1, 1]), Ok(2));
    it.vector(4);
    assert_eq!((it.number("fd_pread", &[fd, VECTOR, 1, 0]), it.text(BYTES, 4)), (Ok(4), "0673".into()));
    assert_eq!(it.number("fd_tell", &[fd]), Ok(8));
    assert_eq!(it.number("fd_seek", &[fd, -9_i64 as u64, 1]), Err(INVAL));

    it.call("fd_filestat_set_size", &[fd, 3]).unwrap();
    it.call("fd_allocate", &[fd, 2, 3]).unwrap();
    it.call("fd_allocate", &[fd, 0, 1]).unwrap();
    for (call, fd) in [("fd_sync", fd), ("fd_datasync", fd), ("fd_sync", DATA)] {
        it.call(call, &[fd]).unwrap();
    }
    assert_eq!(fs::read(it.host("notes")).unwrap(), b"067\0\0");
    it.call("fd_filestat_get", &[fd, OUT]).unwrap();
    assert_eq!([16, 24, 32].map(|at| it.word(at)), [4, 1, 5], "the type, the links and the size");
}

#[test]
fn many_buffers_and_large_ones_are_moved_whole_and_in_order() {
    let mut it = Guest::new();
    let fd = it.open("large", CREAT, READ | WRITE).unwrap();
    let bytes: Vec<u8> = (0..400_000_u32).map(|at| (at % 251) as u8).collect();
    it.put(BYTES, &bytes);
    it.put_words(VECTOR, &[(BYTES + 300_000) | 100_000 << 32, 0, BYTES | 300_000 << 32]);
    assert_eq!(it.number("fd_write", &[fd, VECTOR, 3]), Ok(400_000));
    assert!(fs::read(it.host("large")).unwrap() == [&bytes[300_000..], &bytes[..300_000]].concat());
    it.put(BYTES, &vec![0; 400_000]);
    assert_eq!(it.number("fd_pread", &[fd, VECTOR, 3, 0]), Ok(400_000));
    assert!(it.memory[BYTES as usize..][..400_000] == bytes);
}

#[test]
fn appending_can_be_turned_on_and_off() {
    let mut it = Guest::new();
    fs::write(it.host("log"), "old").unwrap();
    let fd = it.open_in(DATA, "log", TRUNC, WRITE, APPEND).unwrap();
    it.write(fd, "ab").unwrap();
    it.number("fd_seek", &[fd, 0, 0]).unwrap();
    it.write(fd, "cd").unwrap();
    it.call("fd_fdstat_get", &[fd, OUT]).unwrap();
    assert_eq!(it.word(OUT), APPEND << 16 | 4);
    it.call("fd_fdstat_set_flags", &[fd, 0]).unwrap();
    it.number("fd_seek", &[fd, 0, 0]).unwrap();
    it.write(fd, "X").unwrap();
    assert_eq!(fs::read(it.host("log")).unwrap(), b"Xbcd");
}

#[test]
fn each_failure_has_the_specifications_number() {
    let mut it = Guest::new();
    it.at("path_create_directory", &[DATA], "sub", &[]).unwrap();
    let writer = it.open("sub/file", CREAT, WRITE).unwrap();
    let reader = it.open("sub/file", 0, READ).unwrap();
    assert_eq!(it.open("none", 0, READ), Err(NOENT));
    assert_eq!(it.open("sub/file", CREAT | EXCL, WRITE), Err(EXIST));
    assert_eq!(it.open("sub/file", DIRECTORY, READ), Err(NOTDIR));
    assert_eq!(it.open("sub", 0, WRITE), Err(ISDIR));
    assert_eq!(it.open("a\0b", CREAT, WRITE), Err(INVAL));
    assert_eq!(it.open_in(reader, "x", 0, READ, 0), Err(NOTDIR));
    assert_eq!(it.at("path_remove_directory", &[DATA], "sub", &[]), Err(NOTEMPTY));
    assert_eq!((it.read(writer, 1), it.write(reader, "x")), (Err(BADF), Err(BADF)));
    assert_eq!((it.read(DATA, 1), it.read(1, 1), it.read(99, 1)), (Err(BADF), Err(BADF), Err(BADF)));
    assert_eq!(it.number("fd_tell", &[0]), Err(SPIPE));
    assert_eq!(it.call("fd_advise", &[reader, 0, 0, 6]), Err(INVAL));
    assert_eq!(it.call("sock_shutdown", &[reader, 0]), Err(NOTSOCK));
    assert_eq!(it.call("sock_shutdown", &[99, 0]), Err(BADF));
}

#[test]
fn rights_can_be_given_up_but_not_regained() {
    let mut it = Guest::new();
    let fd = it.open("file", CREAT, READ | WRITE).unwrap();
    it.call("fd_fdstat_set_rights", &[fd, READ, 0]).unwrap();
    assert_eq!((it.write(fd, "x"), it.number("fd_tell", &[fd])), (Err(BADF), Err(NOTCAPABLE)));
    assert_eq!(it.call("fd_fdstat_set_rights", &[fd, READ | WRITE, 0]), Err(NOTCAPABLE));

    const PATH_OPEN: u64 = 1 << 13;
    it.call("fd_fdstat_set_rights", &[DATA, PATH_OPEN, READ]).unwrap();
    assert!(it.open("file", 0, READ).is_ok());
    for (how, rights) in [(0, WRITE), (TRUNC, READ), (CREAT, READ)] {
        assert_eq!(it.open("file", how, rights), Err(NOTCAPABLE));
    }
    assert_eq!(it.at("path_unlink_file", &[DATA], "file", &[]), Err(NOTCAPABLE));
}

#[test]
fn descriptors_take_the_lowest_number_and_can_be_renumbered() {
    let mut it = Guest::new();
    let [first, second] = ["a", "b"].map(|name| it.open(name, CREAT, WRITE).unwrap());
    it.call("fd_close", &[first]).unwrap();
    assert_eq!(it.call("fd_close", &[first]), Err(BADF));
    assert_eq!(it.call("fd_renumber", &[second, first]), Err(BADF));
    assert_eq!(it.open("c", CREAT, WRITE), Ok(first));
    it.call("fd_renumber", &[second, 1]).unwrap();
    assert_eq!((it.write(1, "redirected"), it.write(second, "")), (Ok(10), Err(BADF)));
    assert_eq!(fs::read(it.host("b")).unwrap(), b"redirected");
    assert!(it.pipes.output.is_empty());
}

#[test]
fn a_program_finds_its_folders_arguments_and_environment() {
    let mut it = Guest::new();
    assert_eq!(it.number("fd_prestat_get", &[DATA]), Ok(5 << 32));
    it.call("fd_prestat_dir_name", &[DATA, BYTES, 5]).unwrap();
    assert_eq!(it.text(BYTES, 5), "/data");
    let opened = it.open(".", DIRECTORY, READ).unwrap();
    assert_eq!(it.number("fd_prestat_get", &[opened]), Err(BADF));

    it.wasi.arg("prog").arg("").env("A", "1").env("AB", "=").env("A", "2");
    for (name, strings) in [("args", "prog\0\0"), ("environ", "AB==\0A=2\0")] {
        it.call(&format!("{name}_sizes_get"), &[OUT, OUT + 4]).unwrap();
        assert_eq!(it.word(OUT), 2 | (strings.len() as u64) << 32);
        it.call(&format!("{name}_get"), &[OUT, BYTES]).unwrap();
        assert_eq!(it.word(OUT), BYTES | (BYTES + 5) << 32);
        assert_eq!(it.text(BYTES, strings.len() as u64), strings);
    }
}

#[test]
fn removing_entries_while_listing_them_misses_none() {
    let mut it = Guest::new();
    (0..20).for_each(|number| fs::write(it.host(&number.to_string()), "").unwrap());
    let (mut cookie, mut dots) = (0, String::new());
    while let Some((name, next)) = it.entry(DATA, cookie) {
        match name.starts_with('.') {
            true => dots += &name,
            false => it.at("path_unlink_file", &[DATA], &name, &[]).unwrap(),
        }
        cookie = next;
    }
    assert_eq!((dots.len(), fs::read_dir(it.host("")).unwrap().count()), (3, 0));
}

#[test]
fn links_are_made_read_and_followed_only_on_request() {
    let mut it = Guest::new();
    fs::write(it.host("file"), "text").unwrap();
    it.symlink("file", "soft").unwrap();
    it.at("path_readlink", &[DATA], "soft", &[BYTES, 3, OUT]).unwrap();
    assert_eq!(it.text(BYTES, it.word(OUT) as u32 as u64), "fil");
    assert_eq!(it.at("path_open", &[DATA, 0], "soft", &[0, READ, 0, 0, OUT]), Err(LOOP));
    it.link(FOLLOW, "soft", "hard").unwrap();

    it.at("path_filestat_set_times", &[DATA, FOLLOW], "soft", &[0, 7_000_000_000, 4]).unwrap();
    let fd = it.open("hard", 0, READ).unwrap();
    it.call("fd_filestat_set_times", &[fd, 3_000_000_000, 0, 1]).unwrap();
    assert_eq!(it.call("fd_filestat_set_times", &[fd, 0, 0, 3]), Err(INVAL));
    it.at("path_filestat_get", &[DATA, FOLLOW], "soft", &[OUT]).unwrap();
    assert_eq!([16, 24, 40, 48].map(|at| it.word(at)), [4, 2, 3_000_000_000, 7_000_000_000]);
    it.at("path_filestat_get", &[DATA, 0], "soft", &[OUT]).unwrap();
    assert_eq!(it.word(16), 7, "a symbolic link");
}
