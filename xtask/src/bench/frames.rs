//! Frame sizes: ours, against the one that LLVM allocates for the same coroutine at `-O2`.

use std::path::Path;

use anyhow::{Context, Result};

use super::tools::{Tools, number_at};
use super::{Args, fixtures, stem};

/// LLVM's frame begins with its resume and destroy functions. Our host knows the code, so they are not counted.
const FUNCTION_POINTER_BYTES: u64 = 16;

/// Prints the part `frames`, and says how many frames were measured.
pub(super) fn compare(tools: &Tools, args: &Args) -> Result<usize> {
    let files =
        args.files_or(|| Ok([fixtures("workloads", "xir")?, fixtures("batches", "xir")?].concat()))?;
    if files.is_empty() {
        return Ok(0);
    }
    println!(
        "\nFrame bytes, against -O2 without its two function pointers. A ratio is our size over LLVM's."
    );
    println!("{:14}{:>9}{:>13}{:>9}{:>10}", "", "xirc", "lower bound", "LLVM", "ratio");
    let mut ratios = Vec::new();
    for file in &files {
        let sizes = measure(tools, file).with_context(|| file.display().to_string())?;
        let Some([ours, bound, theirs]) = sizes else { continue };
        let ratio = ours as f64 / theirs as f64;
        println!("{:14}{ours:9}{bound:13}{theirs:9}{ratio:10.2}", stem(file));
        ratios.push(ratio);
    }
    ratios.sort_by(f64::total_cmp);
    if let [least, .., most] = ratios[..] {
        println!("{:45}{:10.2}, from {least:.2} to {most:.2}", "median", median(&ratios));
    }
    Ok(ratios.len())
}

/// The bytes of our frame, of its lower bound, and of LLVM's frame. A program that never suspends needs no frame,
/// and would only flatter the comparison.
fn measure(tools: &Tools, file: &Path) -> Result<Option<[u64; 3]>> {
    let report = tools.replay(file, &[])?.1;
    if report["edges"].as_array().is_some_and(Vec::is_empty) {
        return Ok(None);
    }
    let (text, optimised) = (tools.path("unsplit.ll"), tools.path("optimised.ll"));
    tools.complete(tools.xirc("emit", file).args(["--llvm", "--unsplit", "-o"]).arg(&text))?;
    tools.complete(tools.clang("-O2", &optimised).args(["-S", "-emit-llvm"]).arg(text))?;
    let allocated = allocated_bytes(&std::fs::read_to_string(optimised)?);
    let theirs = allocated.and_then(|bytes| bytes.checked_sub(FUNCTION_POINTER_BYTES));
    let theirs = theirs.context("LLVM's code allocates no frame of a fixed size")?;
    Ok(Some([number_at("frame_bytes", &report)?, number_at("frame_lower_bound", &report)?, theirs]))
}

/// The literal that LLVM has put in place of `llvm.coro.size`, in the call that allocates the frame.
fn allocated_bytes(code: &str) -> Option<u64> {
    let literal = |rest: &str| rest.split_once(')')?.0.rsplit(' ').next()?.parse().ok();
    code.split("@xir_allocate(").skip(1).find_map(literal)
}

fn median(sorted: &[f64]) -> f64 {
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_size_is_read_from_the_call_and_not_from_the_declaration() {
        let declaration = "declare noalias ptr @xir_allocate(i64) local_unnamed_addr #1\n";
        assert_eq!(allocated_bytes(declaration), None);
        assert_eq!(allocated_bytes("%memory = call ptr @xir_allocate(i64 %size)"), None);
        let code = format!("{declaration}  %memory = tail call ptr @xir_allocate(i64 noundef 160) #3");
        assert_eq!(allocated_bytes(&code), Some(160));
    }

    #[test]
    fn an_even_count_has_its_median_between_two_ratios() {
        assert_eq!((median(&[0.25, 0.5, 4.0]), median(&[0.25, 0.5, 1.0, 4.0])), (0.5, 0.75));
    }
}
