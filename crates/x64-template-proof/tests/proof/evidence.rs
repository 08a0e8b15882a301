//! The file of evidence: canonical, self-contained, and refused after any change.

use x64_alloc::{AllocationData, Loc, LogicalData};
use x64_target::{PlanData, Reg};
use x64_template_proof::realization::X64TailTemplateRealization;
use x64_template_proof::{Error, Evidence, Fault, evidence, verify_evidence};
use xir_core::{Envelope, EnvelopeError, Seal};

use crate::stages::{BRANCH_MIX, Stages, fault, reg};

const MAGIC: [u8; 8] = *b"\x89XIRPRF\n";
const FORMAT: Envelope = Envelope::new(MAGIC, 2);

type Payload = (Seal, PlanData, LogicalData, AllocationData, Vec<X64TailTemplateRealization>, Seal);

fn of(stages: &Stages) -> Evidence {
    evidence(Seal::of_bytes("a source", b""), &stages.plan, &stages.logical, &stages.allocation).unwrap()
}

fn payload() -> Vec<u8> {
    FORMAT.open(of(&Stages::compile(BRANCH_MIX)).bytes()).unwrap().1.to_vec()
}

/// The verdict on `payload` under a correct checksum.
fn rewrapped(payload: &[u8]) -> Result<(), Error> {
    verify_evidence(&FORMAT.wrap(payload)).map(drop)
}

fn changed(change: impl FnOnce(&mut Payload)) -> Result<(), Error> {
    let mut decoded = postcard::from_bytes(&payload()).unwrap();
    change(&mut decoded);
    rewrapped(&postcard::to_stdvec(&decoded).unwrap())
}

#[test]
fn evidence_gives_the_verdict_and_the_source_back() {
    for stages in Stages::samples().take(12) {
        let written = of(&stages);
        assert_eq!((written.source(), written.verdict()), (Seal::of_bytes("a source", b""), &stages.prove()));
        assert_eq!(verify_evidence(written.bytes()), Ok(written));
    }
}

#[test]
fn evidence_of_another_allocator_verifies() {
    let stages = Stages::chain(&[vec![(Loc::Stack(64), reg(Reg::R10))]]);
    assert_ne!(x64_alloc::allocate(&stages.plan, &stages.logical).unwrap().seal(), stages.allocation.seal());
    assert_eq!(verify_evidence(of(&stages).bytes()).unwrap().verdict(), &stages.prove());
}

#[test]
fn a_damaged_file_is_refused_with_the_cause() {
    let file = FORMAT.wrap(&payload());
    let cause = |bytes: &[u8]| verify_evidence(bytes).unwrap_err();
    let mut flipped = file.clone();
    flipped[100] ^= 1;
    assert_eq!(cause(&flipped), Error::Envelope(EnvelopeError::Checksum));
    assert_eq!(cause(&file[..file.len() - 1]), Error::Envelope(EnvelopeError::Truncated));
    assert_eq!(cause(&[&file[..], &[0]].concat()), Error::Envelope(EnvelopeError::Trailing));
    assert_eq!(cause(b"xir 1"), Error::Envelope(EnvelopeError::Magic));
    let later = Envelope::new(MAGIC, 3).wrap(&payload());
    assert!(matches!(cause(&later), Error::Envelope(EnvelopeError::Version { found: 3, newest: 2, .. })));
}

#[test]
fn other_encodings_of_the_same_content_are_refused() {
    let payload = payload();
    assert_eq!(rewrapped(&[&payload[..], &[0]].concat()), Err(Error::NonCanonical));
    // After two seals comes the number of routines, here padded with a zero digit.
    let padded = [&payload[..64], &[payload[64] | 0x80, 0], &payload[65..]].concat();
    assert_eq!(rewrapped(&padded), Err(Error::NonCanonical));
}

#[test]
fn a_claimed_length_is_not_believed() {
    let vast = [&payload()[..64], &[0xff; 8], &[0x7f]].concat();
    assert_eq!(rewrapped(&vast), Err(Error::Malformed));
}

#[test]
fn each_piece_is_verified_and_bound_to_the_rest() {
    assert_eq!(changed(|_| {}), Ok(()));
    assert_eq!(changed(|it| it.0 = Seal::default()), Err(Error::Root));
    assert_eq!(changed(|it| it.5 = it.0), Err(Error::Root));
    assert_eq!(changed(|it| drop(it.4.pop())), Err(Error::Root));
    assert_eq!(changed(|it| it.4.swap(0, 1)).map_err(fault), Err(Fault::Provenance));
    assert!(matches!(
        changed(|it| it.1.routines.values_mut().for_each(|it| it.locals = 1)),
        Err(Error::Plan(_))
    ));
    let invalid = |result| matches!(result, Err(Error::Allocation(x64_alloc::Error::Invalid { .. })));
    assert!(invalid(changed(|it| it.2.routines.values_mut().for_each(|it| it.cuts.clear()))));
    assert!(invalid(changed(|it| it.3.routines.values_mut().for_each(|it| it.frame.calls ^= true))));
}

#[test]
fn no_changed_payload_is_accepted() {
    let (payload, mut rng) = (payload(), fastrand::Rng::with_seed(5));
    for at in 0..payload.len() {
        let mut wrong = payload.clone();
        wrong[at] ^= if rng.bool() { 1 << rng.u8(..3) } else { rng.u8(1..) };
        assert!(rewrapped(&wrong).is_err(), "byte {at}");
        assert!(at % 16 != 0 || rewrapped(&payload[..at]).is_err(), "cut at {at}");
    }
}
