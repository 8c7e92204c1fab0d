//! The shape of the source tree: imports point one way, and folders stay small.
//!
//! Paths are relative to the working directory, which cargo sets to the project's root.

#[path = "common/imports.rs"]
mod imports;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};

use imports::{Crate, Import};

/// The folders and files of src/, lowest layer first. Each may import its own row and earlier ones.
const LAYERS: [&[&str]; 9] = [
    &["encoding", "error", "settings", "tools", "ulimit"],
    &["fabric"],
    &["rma"],
    &["conveyor"],
    &["queue"],
    &["io"],
    &["containers"],
    &["graph"],
    &["job", "raw", "lib"],
];

const MOST_FILES_IN_A_FOLDER: usize = 15;

#[track_caller]
fn assert_none(problems: &[String]) {
    assert!(problems.is_empty(), "\n{}\n", problems.join("\n"));
}

fn describe(import: &Import) -> String {
    format!("{} imports {} from {}", import.from.display(), import.item, import.to.display())
}

/// The imports that point at a higher layer, in the library whose sources are in `src`.
fn upward_imports(src: &Path) -> Vec<String> {
    let level = |file: &Path| {
        let top = Path::new(file.strip_prefix(src).unwrap().iter().next().unwrap());
        let name = top.file_stem().unwrap().to_str().unwrap();
        let level = LAYERS.iter().position(|layer| layer.contains(&name));
        level.unwrap_or_else(|| panic!("{name} is in no layer: add it to LAYERS"))
    };
    let imports = Crate::read(&src.join("lib.rs")).imports();
    imports.iter().filter(|import| level(&import.from) < level(&import.to)).map(describe).collect()
}

/// For each file or folder, the files and folders beside it that it imports, with those imports.
type Graph<'a> = BTreeMap<PathBuf, BTreeMap<PathBuf, Vec<&'a Import>>>;

/// Turns each import into an edge between two entries of the innermost folder that has both files.
fn graph(imports: &BTreeSet<Import>) -> Graph<'_> {
    // A file such as route.rs that has a folder route/ is that folder's mod.rs.
    let place = |file: &Path| match file.with_extension("") {
        folder if folder.is_dir() => folder.join("mod.rs"),
        _ => file.to_owned(),
    };
    let mut graph = Graph::new();
    for import in imports {
        let (from, to) = (place(&import.from), place(&import.to));
        let shared = from.iter().zip(&to).take_while(|(from, to)| from == to).count();
        let [from, to] = [from, to].map(|file| PathBuf::from_iter(file.iter().take(shared + 1)));
        graph.entry(from).or_default().entry(to).or_default().push(import);
    }
    graph
}

/// The nodes of a shortest path, both ends included.
fn shortest_path<'a>(graph: &'a Graph, from: &'a Path, to: &Path) -> Option<Vec<&'a Path>> {
    let (mut paths, mut seen) = (VecDeque::from([vec![from]]), BTreeSet::from([from]));
    while let Some(path) = paths.pop_front() {
        let last = *path.last().unwrap();
        if last == to {
            return Some(path);
        }
        for next in graph.get(last).into_iter().flat_map(BTreeMap::keys) {
            if seen.insert(next) {
                paths.push_back([&path[..], &[next]].concat());
            }
        }
    }
    None
}

/// The import cycles that pass through a folder; the plain files of one folder may import each
/// other. Each is a line that names its nodes, and then a few of the imports behind each edge.
fn cycles(root: &Path) -> Vec<String> {
    let imports = Crate::read(root).imports();
    let graph = graph(&imports);
    let (mut reports, mut reported) = (Vec::new(), BTreeSet::new());
    for (folder, edges) in graph.iter().filter(|(node, _)| node.is_dir()) {
        for way_back in edges.keys().filter_map(|next| shortest_path(&graph, next, folder)) {
            if !reported.insert(BTreeSet::from_iter(way_back.clone())) {
                continue;
            }
            let cycle = [&[folder.as_path()], &way_back[..]].concat();
            let names = cycle.iter().map(|node| node.file_name().unwrap().to_str().unwrap());
            let mut report = Vec::from_iter(names).join(" → ");
            for edge in cycle.windows(2) {
                for import in graph[edge[0]][edge[1]].iter().take(5) {
                    report += &format!("\n    {}", describe(import));
                }
            }
            reports.push(report);
        }
    }
    reports
}

/// The folders at or below `folder` that have too many files side by side.
fn crowded_folders(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let (folders, files): (Vec<_>, Vec<_>) = entries.partition(|path| path.is_dir());
    let mut crowded = Vec::from_iter(folders.iter().flat_map(|folder| crowded_folders(folder)));
    // Sample files are data, and not parts of one design.
    if files.len() > MOST_FILES_IN_A_FOLDER && !folder.starts_with("tests/fixtures") {
        crowded.push(format!("{} has {} files", folder.display(), files.len()));
    }
    crowded
}

/// The ways in which the program in `apps` gets round the public API. The compiler guards private
/// items, so two ways are left: the hidden module `raw`, and a `#[path]` to the library's sources.
fn private_uses(apps: &Path) -> Vec<String> {
    let mut problems = Vec::new();
    for module in Crate::read(&apps.join("command/main.rs")).modules {
        let file = module.file.display();
        if !module.file.canonicalize().unwrap().starts_with(apps.canonicalize().unwrap()) {
            problems.push(format!("{file} is outside the apps"));
        }
        let paths = module.mentions.union(&module.reexports);
        for path in paths.filter(|path| path.starts_with(&["windrow".into(), "raw".into()])) {
            problems.push(format!("{file} imports {}", path.join("::")));
        }
    }
    problems
}

#[test]
fn no_layer_imports_one_above_it() {
    assert_none(&upward_imports(Path::new("src")));
}

#[test]
fn no_folder_of_the_library_is_in_an_import_cycle() {
    assert_none(&cycles(Path::new("src/lib.rs")));
}

#[test]
fn no_folder_of_the_c_library_is_in_an_import_cycle() {
    assert_none(&cycles(Path::new("capi/src/lib.rs")));
}

/// The kernels are reached as `command/../NAME`, so they count as one folder within command/, beside
/// main.rs, which imports them, and harness/, which they import.
#[test]
fn no_folder_of_the_apps_is_in_an_import_cycle() {
    assert_none(&cycles(Path::new("apps/command/main.rs")));
}

#[test]
fn no_folder_has_more_than_fifteen_files() {
    assert_none(&["src", "capi", "apps", "tests"].map(Path::new).map(crowded_folders).concat());
}

#[test]
fn apps_use_only_the_public_api() {
    assert_none(&private_uses(Path::new("apps")));
}

/// A temporary folder with these files in it.
fn made_up_tree(files: &[(&str, &str)]) -> tempfile::TempDir {
    let tree = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let file = tree.path().join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, text).unwrap();
    }
    tree
}

#[test]
fn the_checks_see_through_reexports_and_ignore_comments() {
    let tree = made_up_tree(&[
        ("lib.rs", "mod fabric; mod rma; mod settings; mod tools; pub use settings::Settings;"),
        // A cycle of three folders: by a renamed import, a re-export, and a path in a macro.
        ("fabric/mod.rs", "use crate::{tools::{self as t}}; pub struct Kind(t::Tool);"),
        ("tools/mod.rs", "pub struct Tool(super::Settings); // crate::rma::Team"),
        ("settings/mod.rs", "pub struct Settings; fn f() { dbg!(crate::fabric::Kind::new()); }"),
        // A cycle of two subfolders, by a glob and by the re-exports of their parent.
        ("rma/mod.rs", "mod context; mod team; mod a; mod b; mod heap; pub use team::*;"),
        ("rma/context/mod.rs", "pub struct Context(*const crate::rma::Team);"),
        ("rma/team/mod.rs", "mod split; mod tree; pub use split::Team; pub struct Shape;"),
        ("rma/team/split.rs", "use super::super::context::Context; pub struct Team;"),
        // No cycle: team/mod.rs only re-exports, and a string is not a path.
        ("rma/team/tree/mod.rs", "use super::Shape; const S: &str = \"super::Team\";"),
        // Two plain files may import each other, but a file and a subfolder may not.
        ("rma/a.rs", "use super::b::B; pub struct A;"),
        ("rma/b.rs", "use super::{a::A, heap::Heap}; pub struct B;"),
        ("rma/heap/mod.rs", "pub struct Heap; mod tests { use super::super::b::B; }"),
    ]);
    let cycles = cycles(&tree.path().join("lib.rs"));
    assert_eq!(
        Vec::from_iter(cycles.iter().map(|report| report.lines().next().unwrap())),
        ["fabric → tools → settings → fabric", "context → team → context", "heap → b.rs → heap"]
    );
    let [upward] = &upward_imports(tree.path())[..] else { panic!("not one upward import") };
    assert!(upward.contains("settings/mod.rs imports Kind from"), "{upward}");
}

#[test]
fn the_checks_see_a_crowded_folder_and_an_app_that_cheats() {
    let tree = made_up_tree(&[
        (
            "apps/command/main.rs",
            "#[path = \"../../ring.rs\"] mod ring; use windrow::{Pe, raw::Process};",
        ),
        ("ring.rs", ""),
    ]);
    assert_eq!(private_uses(&tree.path().join("apps")).len(), 2);
    for files in 1..=MOST_FILES_IN_A_FOLDER + 1 {
        fs::write(tree.path().join(format!("apps/{files}.rs")), "").unwrap();
        let expected = usize::from(files > MOST_FILES_IN_A_FOLDER);
        assert_eq!(crowded_folders(tree.path()).len(), expected);
    }
}
