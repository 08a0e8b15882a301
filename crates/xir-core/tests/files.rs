//! Every fixture through the reader, the printer and the capture.

use std::path::{Path, PathBuf};

use xir_core::{CaptureError, Envelope, EnvelopeError, Module, ReadError, read};

fn fixtures(folder: &str) -> Vec<(PathBuf, String)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures").join(folder);
    let mut paths: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    assert!(!paths.is_empty());
    paths.into_iter().map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

const SAMPLE: &str = include_str!("../../../fixtures/semantics/text.xir");

#[test]
fn text_and_capture_agree() {
    for (path, text) in ["semantics", "frames", "random", "workloads"].into_iter().flat_map(fixtures) {
        let module = Module::parse(&text).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        let capture = module.capture();
        let opened = read(&capture).unwrap();
        assert_eq!(opened.seal(), module.seal(), "{}", path.display());
        assert!(Module::parse(&opened.to_string()).unwrap().capture() == capture, "{}", path.display());
    }
}

#[test]
fn errors_name_their_cause_and_line() {
    for (path, text) in fixtures("errors") {
        let Err(ReadError::Text(faults)) = Module::parse(&text) else {
            panic!("{} is accepted", path.display())
        };
        let message = faults[0].message().to_lowercase();
        for word in
            text.lines().filter_map(|line| line.strip_prefix(";; error:")).flat_map(str::split_whitespace)
        {
            assert!(message.contains(&word.to_lowercase()), "{}: {message}", path.display());
        }
        if let Some(line) = text.lines().position(|line| line.contains("; <- here")) {
            let place = format!("f.xir:{}:{}", line + 1, faults[0].column());
            assert!(faults[0].render("f.xir").contains(&place), "{}: {}", path.display(), faults[0]);
        }
    }
}

#[test]
fn saved_forms_of_text_read_the_same() {
    let utf16 =
        |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    let marked = format!("\u{feff}{SAMPLE}");
    let forms = [
        SAMPLE.replace('\n', "\r\n").into_bytes(),
        SAMPLE.replace('\n', "\r").into_bytes(),
        SAMPLE.replace('\n', " \t\n").replace(' ', "\t").into_bytes(),
        SAMPLE.replace(' ', "\u{a0}").into_bytes(),
        SAMPLE[..=SAMPLE.rfind('}').unwrap()].into(),
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        utf16(SAMPLE, u16::to_le_bytes),
        marked.into_bytes(),
    ];
    let want = Module::parse(SAMPLE).unwrap().capture();
    for (number, form) in forms.iter().enumerate() {
        assert!(read(form).unwrap().capture() == want, "form {number}");
    }
}

#[test]
fn damaged_captures_are_refused_with_the_cause() {
    let capture = Module::parse(SAMPLE).unwrap().capture();
    let cause = |bytes: &[u8]| match read(bytes) {
        Err(ReadError::Capture(CaptureError::Envelope(cause))) => cause,
        other => panic!("{other:?}"),
    };
    let flipped = |at: usize| [&capture[..at], &[capture[at] ^ 4], &capture[at + 1..]].concat();
    (1..capture.len()).for_each(|len| assert_eq!(cause(&capture[..len]), EnvelopeError::Truncated));
    (20..capture.len()).for_each(|at| assert_eq!(cause(&flipped(at)), EnvelopeError::Checksum));
    assert!(matches!(cause(&flipped(8)), EnvelopeError::Version { found: 5, newest: 2, .. }));
    assert_eq!(cause(&[&capture[..], b"\n"].concat()), EnvelopeError::Trailing);
}

/// With the checksum mended, a changed capture is refused or is a valid module that prints and reads back.
#[test]
fn resealed_captures_are_verified() {
    let format = Envelope::new(*b"\x89XIRCAP\n", 1);
    let capture = Module::parse(SAMPLE).unwrap().capture();
    let payload = format.open(&capture).unwrap().1;
    let mut refused = 0;
    for (at, bit) in (0..payload.len()).flat_map(|at| [1, 2, 16, 128].map(|bit| (at, bit))) {
        let mut changed = payload.to_vec();
        changed[at] ^= bit;
        match read(&format.wrap(&changed)) {
            Ok(module) => assert!(Module::parse(&module.to_string()).unwrap().capture() == module.capture()),
            Err(_) => refused += 1,
        }
    }
    assert!(refused > payload.len());
}

#[test]
fn text_cut_anywhere_gives_a_message() {
    for (at, _) in SAMPLE.char_indices().take_while(|&(at, _)| at < SAMPLE.rfind('}').unwrap()) {
        if let Err(error) = Module::parse(&SAMPLE[..at]) {
            assert!(error.render("cut.xir").contains("cut.xir:"), "{error}");
        }
    }
}
