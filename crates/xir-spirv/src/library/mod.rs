//! The operators that SPIR-V lacks or lets a device approximate, written in XIR.
//!
//! The routines have no branch and no trap. Within them a float operator is the device's own, and a conversion to
//! an integer is always in range.

#[cfg(test)]
mod tests;

use std::sync::LazyLock;

use xir_core::{Module, Scalar, Verified};

pub(crate) static LIBRARY: LazyLock<Verified> =
    LazyLock::new(|| Module::parse(&text()).expect("the library is valid"));

fn text() -> String {
    let template = concat!(include_str!("floats.xir"), include_str!("denormals.xir"));
    let [single, double] = [(Scalar::F32, 24), (Scalar::F64, 53)].map(|(ty, p)| instantiate(template, ty, p));
    [include_str!("common.xir"), &single, &double].concat()
}

/// `template` for the float type `ty`, whose significand has `p` bits.
fn instantiate(template: &str, ty: Scalar, p: u64) -> String {
    let (width, fraction) = (u64::from(ty.bits()), p - 1);
    let ones = (1 << (width - p)) - 1;
    let numbers = [
        ("BIAS", ones / 2),
        ("EXPONENT_BITS", width - p),
        ("EXPONENT_ONES", ones),
        ("FRACTION", (1 << fraction) - 1),
        ("FRACTION_BITS", fraction),
        ("HIDDEN", 1 << fraction),
        ("INFINITY", ones << fraction),
        ("MAGNITUDE", ty.mask() >> 1),
        ("NAN", (2 * ones + 1) << (fraction - 1)),
        ("P", p),
        ("P_PLUS_1", p + 1),
        ("P_PLUS_2", p + 2),
        // Added to a normal number's bits, it divides that by the least denormal.
        ("SCALE", (ones / 2 + p - 2) << fraction),
        ("SIGN", 1 << (width - 1)),
        ("SMALL", (p + 4) << fraction),
        ("TOP", width - 1),
        ("TWO_TO_P", 1 << p),
        ("TWO_TO_P_PLUS_1", 2 << p),
    ];
    let mut words: Vec<_> = numbers.iter().map(|&(name, number)| (name, number.to_string())).collect();
    words.extend([("F", ty.to_string()), ("I", format!("i{width}"))]);
    // A name may start with another, so the longest go first.
    words.sort_by_key(|(name, _)| std::cmp::Reverse(name.len()));
    words.iter().fold(template.into(), |text, (name, word)| text.replace(&format!("${name}"), word))
}
