//! Random programs on one array, for the passes that change an array's representation.

use proptest::prelude::*;

use crate::harness::Subject;
use crate::properties::agree;

/// An element of a `[ROWS x [COLUMNS x T]]` and one of its fields. An index past the literals is a parameter.
type Element = ([u32; 2], usize);

#[derive(Clone, Debug)]
enum Step {
    Store(Element, Option<u8>),
    /// Takes a reference, perhaps suspends, and then loads through it.
    Load(Element, bool),
    Splat(u8),
    Suspend,
}

const ELEMENTS: [(&str, &[&str]); 4] = [
    ("bool", &["bool"]),
    ("i16", &["i16"]),
    ("{i16, bool}", &["i16", "bool"]),
    ("{bool, i16, i16}", &["bool", "i16", "i16"]),
];

fn text(dims: &[u32], kind: usize, steps: &[Step]) -> String {
    let (element, fields) = ELEMENTS[kind];
    let shape = dims.iter().rev().fold(element.to_owned(), |inner, len| format!("[{len} x {inner}]"));
    let mut text = format!(
        "extern @print_i64(i64)\ncoro @main(%i0: i64, %i1: i64) {{\nstart:\n%a = alloca {shape}
         %i16 = trunc i64 %i0 to i16\n%bool = ult i64 %i0, %i1\n"
    );
    for (at, step) in steps.iter().enumerate() {
        let suspend = format!("suspend T{at}\nafter{at}:\nresume T{at}\n");
        let path = |&(indices, field): &Element| {
            let index = |(level, &len): (usize, &u32)| match indices[level] {
                literal @ 0..20 => (literal % len).to_string(),
                _ => format!("%i{level}"),
            };
            let mut indices: Vec<_> = dims.iter().enumerate().map(index).collect();
            indices.extend((fields.len() > 1).then(|| (field % fields.len()).to_string()));
            let (mut code, mut ptr) = (String::new(), "%a".to_owned());
            for (depth, index) in indices.iter().enumerate() {
                code += &format!("%p{at}.{depth} = gep {ptr}, {index}\n");
                ptr = format!("%p{at}.{depth}");
            }
            (code, ptr, fields[field % fields.len()])
        };
        text += &match step {
            Step::Store(element, literal) => {
                let (code, ptr, ty) = path(element);
                let literal =
                    literal.map(|it| if ty == "bool" { (it % 4 != 0).to_string() } else { it.to_string() });
                format!("{code}store {ty} {ptr}, {}\n", literal.unwrap_or(format!("%{ty}")))
            }
            Step::Load(element, suspends) => {
                let ((code, ptr, ty), between) = (path(element), if *suspends { &suspend } else { "" });
                format!(
                    "{code}{between}%v{at} = load {ty} {ptr}\n%w{at} = zext {ty} %v{at} to i64\ncall @print_i64(%w{at})\n"
                )
            }
            Step::Splat(byte) => format!("splat %a, {byte}\n"),
            Step::Suspend => suspend,
        };
    }
    text + "ret\n}"
}

#[test]
fn rearranged_arrays_agree_with_the_source() {
    let element = |indices: u32| ([0..indices, 0..indices], 0..6usize);
    let load = || (element(60), any::<bool>()).prop_map(|(element, suspends)| Step::Load(element, suspends));
    let literal =
        (element(20), any::<u8>()).prop_map(|(element, literal)| Step::Store(element, Some(literal)));
    let step = prop_oneof![
        6 => load(),
        2 => (element(40), any::<Option<u8>>()).prop_map(|(element, value)| Step::Store(element, value)),
        1 => (0..3u8).prop_map(Step::Splat),
        1 => Just(Step::Suspend),
    ];
    let steps = (prop::collection::vec(literal, 0..12), prop::collection::vec(step, 1..7));
    let dims = prop_oneof![(4..26u32).prop_map(|len| vec![len]), prop::collection::vec(2..9u32, 2)];
    let programs = (dims, 0..ELEMENTS.len(), steps, [-1..9i64, 0..5i64]);
    let subject = |(dims, kind, (first, rest), args): (Vec<u32>, _, (Vec<_>, Vec<_>), [i64; 2])| {
        Some(Subject::parse(&text(&dims, kind, &[first, rest].concat()), &args))
    };
    assert!(agree(300, programs, subject) > 200);
}
