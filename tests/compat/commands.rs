//! Runs the script of command lines, whose head says how it is written.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::Value;

const WINDROW: &str = env!("CARGO_BIN_EXE_windrow");

/// Runs a line in `folder`, and leaves its output in the files `stdout` and `stderr` there.
fn run(folder: &Path, line: &str) -> Option<i32> {
    let mut words = line.split(' ').map(|word| if word == "windrow" { WINDROW } else { word });
    let variables = words.clone().take_while(|&word| word != WINDROW);
    let variables = Vec::from_iter(variables.filter_map(|word| word.split_once('=')));
    let mut command = Command::new(words.nth(variables.len()).unwrap());
    for (name, _) in std::env::vars_os() {
        if name.to_string_lossy().starts_with("WINDROW_") {
            command.env_remove(name);
        }
    }
    let [stdout, stderr] = ["stdout", "stderr"].map(|it| File::create(folder.join(it)).unwrap());
    command.args(words).envs(variables).current_dir(folder).stdout(stdout).stderr(stderr);
    let (mut child, start) = (command.spawn().unwrap(), Instant::now());
    while child.try_wait().unwrap().is_none() {
        if start.elapsed() > crate::DEADLINE {
            child.kill().unwrap();
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    child.wait().unwrap().code()
}

fn rows(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap_or_default()).collect()
}

/// The field at a dotted path, unless it is missing or null.
fn field(row: &Value, path: &str) -> Option<String> {
    let value = path.split('.').fold(row, |value, name| &value[name]);
    (!value.is_null()).then(|| value.to_string().replace('"', ""))
}

/// Whether a file's text passes a check.
fn passes(check: &str, text: &str, wanted: &str) -> bool {
    let rows = rows(text);
    let has_field = |term: &str| match term.split_once('=') {
        Some((path, values)) => values
            .split(',')
            .all(|value| rows.iter().any(|row| field(row, path).is_some_and(|it| it == value))),
        None => rows.iter().all(|row| field(row, term).is_some()),
    };
    match check {
        "is" => text == wanted,
        "has" => text.contains(wanted),
        "lines" => text.lines().count().to_string() == wanted,
        "json" => {
            rows.iter().all(|row| row["verified"] == true) && wanted.split(' ').all(has_field)
        }
        _ => panic!("the script has no check `{check}`"),
    }
}

fn has_libfabric() -> bool {
    let libraries = Command::new("/sbin/ldconfig").arg("-p").output();
    libraries.is_ok_and(|it| String::from_utf8_lossy(&it.stdout).contains("libfabric.so"))
}

#[test]
fn every_command_line_does_what_it_did() {
    let (folder, has_libfabric) = (tempfile::tempdir().unwrap(), has_libfabric());
    let read = |name: &str| fs::read_to_string(folder.path().join(name)).unwrap_or_default();
    let (mut faults, mut last) = (Vec::new(), "");
    for line in include_str!("commands.txt").lines().map(str::trim_start) {
        let line = line.strip_prefix("ofi ").map_or(line, |it| if has_libfabric { it } else { "" });
        let Some((verb, rest)) = line.split_once(' ').filter(|it| it.0 != "#") else { continue };
        if let Some(status) = verb.strip_suffix('$') {
            last = rest;
            let found = run(folder.path(), rest);
            if found != Some(status.parse().unwrap_or(0)) {
                faults.push(format!("{rest}\nended with {found:?}: {}", read("stderr")));
            }
            continue;
        }
        let (name, text) = rest.split_once(' ').unwrap();
        let text = text.replace("\\n", "\n").replace("\\t", "\t");
        if verb == "write" {
            fs::write(folder.path().join(name), text).unwrap();
        } else if read(name).is_empty() || !passes(verb, &read(name), &text) {
            faults.push(format!("{last}\nfailed `{line}`:\n{:.1000}", read(name)));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
}
