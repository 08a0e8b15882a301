//! The embedding guide quotes this crate, so its code is code that runs.

use std::fs;
use std::path::Path;

const FILES: [&str; 5] = [
    "src/front/mod.rs",
    "src/front/expression.rs",
    "src/front/statement.rs",
    "src/portable.rs",
    "src/native.rs",
];

fn unindented(text: &str) -> String {
    text.lines().map(str::trim).collect::<Vec<_>>().join("\n")
}

#[test]
fn every_snippet_is_a_quotation() {
    let read = |path: &str| fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap();
    let code = unindented(&FILES.map(read).concat());
    let guide = read("../../docs/embedding.md");
    let snippets: Vec<_> = guide.split("```").filter_map(|part| part.strip_prefix("rust\n")).collect();
    assert!(!snippets.is_empty());
    for snippet in snippets {
        assert!(code.contains(&unindented(snippet)), "the example does not contain:\n{snippet}");
    }
}
