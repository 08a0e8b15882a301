//! Routines that are checked one at a time, and then linked.

use x64_alloc::UnitAllocation;
use x64_decode_check::{Checked, CheckedUnit, Error, check_linked, check_unit};
use x64_image::{Image, Piece, Symbol};
use x64_target::{Outline, Unit};
use xir_core::Module;

const SAMPLES: [&str; 2] = [include_str!("sample.xir"), include_str!("unwinding.xir")];

struct Units {
    outline: Outline,
    units: Vec<(Unit, UnitAllocation, Piece)>,
}

impl Units {
    fn of(text: &str) -> Self {
        let encode = |unit| {
            let allocation = x64_alloc::allocate_unit(&unit, x64_alloc::plan_unit(&unit).unwrap()).unwrap();
            let piece = x64_encoder::encode_unit(&unit, &allocation).unwrap();
            (unit, allocation, piece)
        };
        let (outline, units) =
            x64_target::lower_units(Module::parse(text).unwrap(), &["main"], encode).unwrap();
        Self { outline, units }
    }

    fn checked(&self) -> Vec<CheckedUnit> {
        self.units
            .iter()
            .map(|(unit, allocation, piece)| check_unit(unit, allocation, piece.clone()).unwrap())
            .collect()
    }

    fn image(&self) -> Image {
        x64_encoder::link(&self.outline, &self.units.iter().map(|it| &it.2).collect::<Vec<_>>()).unwrap()
    }

    fn check(&self, image: Image) -> Result<Checked, Error> {
        check_linked(&self.outline, self.checked(), image)
    }
}

#[test]
fn units_give_the_code_of_the_whole_plan() {
    for text in SAMPLES {
        let plan = x64_target::lower(&Module::parse(text).unwrap(), &["main"]).unwrap();
        let allocation = x64_alloc::allocate(&plan, &x64_alloc::plan(&plan).unwrap()).unwrap();
        let image = x64_encoder::encode(&plan, &allocation).unwrap();
        let (whole, units) = (x64_decode_check::check(&plan, &allocation, image).unwrap(), Units::of(text));
        assert_eq!(format!("{:?}", units.check(units.image()).unwrap()), format!("{whole:?}"));
    }
}

#[test]
fn linking_may_change_no_byte_but_as_the_relocations_ask() {
    let units = Units::of(SAMPLES[1]);
    let image = units.image();
    for at in 0..image.bytes.len() {
        let mut wrong = image.clone();
        wrong.bytes[at] ^= 1;
        assert!(units.check(wrong).is_err(), "byte {at}");
    }
}

#[test]
fn a_piece_must_declare_exactly_its_references() {
    let changes: [fn(&mut Piece); 4] = [
        |piece| piece.relocations.truncate(0),
        |piece| piece.relocations.push(piece.relocations[0]),
        |piece| piece.relocations[0].at -= 1,
        |piece| piece.relocations[0].symbol = Symbol::Routine(0),
    ];
    let (unit, allocation, piece) = &Units::of(SAMPLES[1]).units[0];
    for change in changes {
        let mut wrong = piece.clone();
        change(&mut wrong);
        assert!(matches!(check_unit(unit, allocation, wrong), Err(Error::Site { .. })));
    }
}

#[test]
fn the_units_must_be_those_of_the_outline_in_order() {
    let (ours, other) = (Units::of(SAMPLES[1]), Units::of(SAMPLES[1]));
    let (short, reversed) = (ours.checked().split_off(1), ours.checked().into_iter().rev().collect());
    for wrong in [short, reversed, other.checked()] {
        assert_eq!(check_linked(&ours.outline, wrong, ours.image()).unwrap_err(), Error::Foreign);
    }
    let [(unit, _, piece), (_, allocation, _), ..] = &ours.units[..] else { panic!("it has one routine") };
    assert_eq!(check_unit(unit, allocation, piece.clone()).unwrap_err(), Error::Foreign);
}

/// The optimiser puts literals on the right, but a block's only argument can bring one to the left after it.
#[test]
fn a_branch_is_accepted_with_a_literal_on_either_side() {
    for (ty, op) in ["i8", "i32", "i64"].into_iter().flat_map(|ty| ["and", "xor", "sub"].map(|op| (ty, op))) {
        for literal in [0, 1, 127, -128, -1] {
            for operands in [format!("{literal}, %x"), format!("%x, {literal}")] {
                let units = Units::of(&format!(
                    "xir 1
                    fn @main(%x: {ty}) -> i32 {{
                    start:
                      %y = {op} {ty} {operands}
                      %zero = eq {ty} %y, 0
                      br %zero, yes, no
                    yes:
                      ret 3
                    no:
                      ret 4
                    }}"
                ));
                assert!(units.check(units.image()).is_ok(), "{op} {ty} {operands}");
            }
        }
    }
}
