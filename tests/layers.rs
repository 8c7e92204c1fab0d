//! Imports point one way: apps → graph → conveyor → rma → fabric, and from any of those to tools.

use std::fs;
use std::path::{Path, PathBuf};

/// Lowest first, each with the other names that the crate's root has for it.
const LAYERS: [&[&str]; 7] = [
    &["tools"],
    &["fabric", "SimulatedTraffic", "describe_network"],
    &["rma", "Pe", "Team"],
    &["conveyor", "Conveyor", "RequestReply"],
    &["queue", "Queue"],
    &["graph", "read_lines"],
    &["job", "raw", "launched", "run", "run_with", "run_hosted", "run_threads", "run_threads_with"],
];

fn sources(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files = paths.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] });
    files.filter(|path| path.extension().is_some_and(|it| it == "rs")).collect()
}

/// The first names of the paths that start with `root`, outside comments.
fn imports(text: &str, root: &str) -> Vec<String> {
    let code = String::from_iter(text.lines().map(|line| line.split("//").next().unwrap()));
    let mut names = Vec::new();
    for rest in code.split(root).skip(1) {
        let (mut depth, mut name, mut is_first) = (0, String::new(), true);
        for letter in rest.chars().chain([';']) {
            if letter.is_alphanumeric() || letter == '_' {
                name.push(letter);
                continue;
            } else if !name.is_empty() && std::mem::take(&mut is_first) {
                names.push(name.clone());
            }
            name.clear();
            depth += i32::from(letter == '{') - i32::from(letter == '}');
            is_first |= depth == 1 && letter == ',';
            if depth <= 0 || letter == ';' {
                break;
            }
        }
    }
    names
}

#[test]
fn imports_are_found_in_paths_and_in_groups() {
    let text = "use crate::{a::{b, c}, D,\n e}; // crate::f\nfn g() { crate::h::i(j, k) }";
    assert_eq!(imports(text, "crate::"), ["a", "D", "e", "h"]);
}

#[test]
fn no_layer_imports_one_above_it() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for (level, layer) in LAYERS[..6].iter().enumerate() {
        for path in sources(&src.join(layer[0])) {
            let text = fs::read_to_string(&path).unwrap();
            // So many `super`s lead to the root too.
            let depth = path.strip_prefix(&src).unwrap().iter().count()
                - usize::from(path.ends_with("mod.rs"));
            for name in
                [imports(&text, "crate::"), imports(&text, &"super::".repeat(depth))].concat()
            {
                let is_above = LAYERS[level + 1..].iter().any(|names| names.contains(&&*name));
                assert!(!is_above, "{} imports {name}", path.display());
            }
        }
    }
}

#[test]
fn apps_use_only_the_public_api() {
    for path in sources(&Path::new(env!("CARGO_MANIFEST_DIR")).join("apps")) {
        let names = imports(&fs::read_to_string(&path).unwrap(), "windrow::");
        assert!(!names.contains(&"raw".into()), "{} imports raw", path.display());
    }
}
