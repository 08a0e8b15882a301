//! The files of this crate import each other in no circle.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use petgraph::graph::DiGraph;

fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

/// The files that `file` names: as `mod NAME`, or first in a path after `crate::` or `super::`. A name that is no
/// module comes from that parent itself.
fn imports(src: &Path, file: &Path) -> BTreeSet<PathBuf> {
    let (text, folder) = (std::fs::read_to_string(file).unwrap(), file.parent().unwrap());
    let code = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join(" ");
    let mut found = BTreeSet::new();
    for (prefix, folder, parent) in
        [("crate::", src, "lib.rs"), ("super::", folder, "mod.rs"), ("mod ", folder, "")]
    {
        for rest in code.split(prefix).skip(1) {
            let list = rest
                .strip_prefix('{')
                .map_or(vec![rest], |rest| rest.split('}').next().unwrap().split(',').collect());
            for name in list
                .iter()
                .filter_map(|it| it.trim().split(|c: char| !c.is_alphanumeric() && c != '_').next())
            {
                let choices =
                    [format!("{name}.rs"), format!("{name}/mod.rs"), parent.into()].map(|it| folder.join(it));
                found.extend(choices.into_iter().find(|path| path.is_file()));
            }
        }
    }
    found
}

#[test]
fn no_file_imports_itself_through_others() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files: Vec<_> = files(&src).into_iter().filter(|file| !file.ends_with("tests.rs")).collect();
    let number = |file: &Path| Some(files.iter().position(|it| it == file)? as u32);
    let edges = |file| imports(&src, file).into_iter().filter_map(move |to| number(file).zip(number(&to)));
    let graph = DiGraph::<(), ()>::from_edges(files.iter().flat_map(|file| edges(file.as_path())));
    assert!(imports(&src, &src.join("pack.rs")).contains(&src.join("homes.rs")));
    for component in petgraph::algo::kosaraju_scc(&graph) {
        let members: Vec<_> = component.iter().map(|node| &files[node.index()]).collect();
        assert_eq!(members.len(), 1, "{members:?}");
    }
}
