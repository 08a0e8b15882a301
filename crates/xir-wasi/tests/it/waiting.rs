//! Clocks, polling, and calls that block.

use std::time::Duration;

use xir_wasi::{Stop, Wait};

use crate::guest::{errno::*, *};

const MILLISECOND: u64 = 1_000_000;
const EVENTS: u64 = BYTES + 512;

fn timer(userdata: u64, nanos: u64, flags: u64) -> [u64; 6] {
    [userdata, 0, 1, nanos, 0, flags]
}

fn readable(userdata: u64, fd: u64) -> [u64; 6] {
    [userdata, 1, fd, 0, 0, 0]
}

/// The user data and the error number of each event, or what the call waits for.
fn poll(it: &mut Guest, subscriptions: &[[u64; 6]]) -> Result<Vec<(u64, u16)>, Wait> {
    it.put_words(BYTES, subscriptions.as_flattened());
    match it.try_call("poll_oneoff", &[BYTES, EVENTS, subscriptions.len() as u64, OUT]) {
        Err(Stop::Blocked(wait)) => return Err(wait),
        other => assert_eq!(other, Ok(0)),
    }
    let events = (0..it.word(OUT) as u32).map(|number| EVENTS + 32 * u64::from(number));
    Ok(events.map(|at| (it.word(at), it.word(at + 8) as u16)).collect())
}

#[test]
fn a_read_waits_for_bytes_or_the_end() {
    let mut it = Guest::new();
    it.vector(4);
    let blocked = it.try_call("fd_read", &[0, VECTOR, 1, OUT]);
    assert!(matches!(blocked, Err(Stop::Blocked(Wait { input: true, timeout: None, .. }))));
    it.pipes.input.extend(b"ab");
    assert_eq!(it.read(0, 4).unwrap(), "ab");
    it.call("fd_fdstat_set_flags", &[0, 4]).unwrap();
    assert_eq!(it.read(0, 4), Err(AGAIN), "it does not block");
    it.pipes.ended = true;
    assert_eq!(it.read(0, 4).unwrap(), "");
}

#[test]
fn a_poll_reports_what_is_ready_or_waits_for_the_first() {
    let mut it = Guest::new();
    let all = [timer(1, u64::MAX, 0), timer(2, 600_000 * MILLISECOND, 0), readable(3, 0)];
    let wait = poll(&mut it, &all).unwrap_err();
    assert!(wait.input && wait.timeout == Some(Duration::from_secs(600)));
    it.pipes.input.push_back(0);
    assert_eq!(poll(&mut it, &all), Ok(vec![(3, 0)]));
    let file = it.open("file", CREAT, READ).unwrap();
    let mixed = [readable(1, 9), timer(2, 1, 1), readable(3, file), [4, 2, 1, 0, 0, 0]];
    assert_eq!(poll(&mut it, &mixed), Ok(vec![(1, BADF), (2, 0), (3, 0), (4, 0)]));
    assert_eq!(it.call("poll_oneoff", &[BYTES, EVENTS, 0, OUT]), Err(INVAL));
}

#[test]
fn a_sleep_that_is_tried_again_does_not_start_over() {
    let mut it = Guest::new();
    let (sleep, before) = ([timer(7, 20 * MILLISECOND, 0)], it.number("clock_time_get", &[1, 0]).unwrap());
    std::thread::sleep(poll(&mut it, &sleep).unwrap_err().timeout.unwrap());
    assert_eq!(poll(&mut it, &sleep), Ok(vec![(7, 0)]));
    assert!(it.number("clock_time_get", &[1, 0]).unwrap() >= before + 20 * MILLISECOND);
    assert!(poll(&mut it, &sleep).is_err(), "the next one does");
}

#[test]
fn clocks_tick_randomness_fills_and_exit_stops() {
    let mut it = Guest::new();
    assert!((0..4).all(|clock| it.number("clock_res_get", &[clock]).unwrap() > 0));
    assert!(it.number("clock_time_get", &[0, 0]).unwrap() > 1_600_000_000_000 * MILLISECOND);
    assert_eq!(it.number("clock_time_get", &[4, 0]), Err(INVAL));
    it.call("random_get", &[BYTES, 5000]).unwrap();
    assert!(it.word(BYTES + 4992) != 0 && it.word(BYTES + 5000) == 0);
    assert_eq!(it.try_call("proc_exit", &[300]), Err(Stop::Exit(300)));
}
