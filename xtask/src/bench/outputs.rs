//! Compares what the two sides printed.

use anyhow::{Result, bail};
use xir_core::{Const, Scalar};

/// Fails unless `xirc run` printed `ours` where the host printed `theirs`.
pub(super) fn check_outputs(ours: &str, theirs: &str) -> Result<()> {
    let decode = |word: &str| {
        let (ty, bits) = word.split_once(':')?;
        Some(Const::new(Scalar::from_name(ty)?, u64::from_str_radix(bits, 16).ok()?).to_string())
    };
    let line = |line: &str| {
        line.split(' ').map(|word| decode(word).unwrap_or(word.into())).collect::<Vec<_>>().join(" ")
    };
    let trapped = theirs.lines().any(|line| line.starts_with("trap"));
    let mut ours = ours.lines().filter(|line| !(trapped && line.starts_with("suspends")));
    let mut theirs = theirs.lines().map(line);
    loop {
        match (ours.next(), theirs.next()) {
            (None, None) => return Ok(()),
            (ours, theirs) if ours == theirs.as_deref() => {}
            (ours, theirs) => {
                bail!(
                    "the outputs differ:\nxirc: {:.300}\nLLVM: {:.300}",
                    ours.unwrap_or(""),
                    theirs.unwrap_or_default()
                )
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_value_or_a_missing_line_is_noticed() {
        let ours = "suspends 2\nreturn -1 0.5\n";
        assert!(check_outputs(ours, "suspends 2\nreturn i8:ff f32:3f000000\n").is_ok());
        for theirs in [
            "suspends 3\nreturn i8:ff f32:3f000000\n",
            "suspends 2\nreturn i8:fe f32:3f000000\n",
            "suspends 2\n",
        ] {
            assert!(check_outputs(ours, theirs).is_err(), "{theirs}");
        }
    }
}
