//! `windrow report`, on a stored sweep of format 1. That fixture must never be changed or made anew:
//! it stands for the sweeps that users keep.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::command::{Running, csv_rows, has_program, stored_rows, windrow};

const MARKUP: &str = "=1+1 <b>\"&amp;<img src=x><script>alert(1)";

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

fn copy(parent: &Path, name: &str) -> PathBuf {
    let folder = parent.join(name);
    fs::create_dir(&folder).unwrap();
    for file in ["sweep.json", "results.jsonl"] {
        fs::copy(fixture("sweep-1").join(file), folder.join(file)).unwrap();
    }
    folder
}

fn edit(path: &Path, from: &str, to: &str) {
    let text = fs::read_to_string(path).unwrap();
    assert!(text.contains(from));
    fs::write(path, text.replacen(from, to, 1)).unwrap();
}

/// A copy with this label, in which the conveyor was twice as fast.
fn faster(parent: &Path, label: &str) -> PathBuf {
    let folder = copy(parent, "faster");
    edit(
        &folder.join("sweep.json"),
        "\"label\": null",
        &format!("\"label\": {}", Value::from(label)),
    );
    let double = |mut row: Value| {
        if row["mode"] == "conveyor" && row["status"] == "ok" {
            row["items"] = (2 * row["items"].as_u64().unwrap()).into();
            row["items_per_second"] = (2.0 * rate(&row)).into();
        }
        format!("{row}\n")
    };
    let text = String::from_iter(stored_rows(&folder).into_iter().map(double));
    fs::write(folder.join("results.jsonl"), text).unwrap();
    folder
}

#[track_caller]
fn report(words: &str, paths: &[&Path]) -> String {
    let outcome = windrow(&format!("report {words}"), paths);
    assert_eq!((outcome.status, outcome.err.as_str()), (Some(0), ""));
    outcome.out.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn rate(row: &Value) -> f64 {
    row["items_per_second"].as_f64().unwrap()
}

/// What Chromium shows of a report, wide and narrow, once it has checked the layout of both.
fn browse(folder: &Path) -> Vec<Value> {
    let (probe, profile) = (folder.join("probe.html"), tempfile::tempdir().unwrap());
    fs::copy(fixture("probe.html"), &probe).unwrap();
    let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync --dump-dom \
        --disable-background-networking --disable-component-update --allow-file-access-from-files";
    let mut chromium = Command::new("chromium");
    chromium.args(flags.split(' ')).arg("--host-resolver-rules=MAP * ~NOTFOUND");
    chromium.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    chromium.arg(format!("--user-data-dir={}", profile.path().display())).arg(probe);
    let outcome = Running::start(&mut chromium).finish();
    let json = outcome.out.split("PAGES").nth(1).unwrap_or_else(|| panic!("{outcome:?}"));
    let pages: Vec<Value> = serde_json::from_str(json).unwrap_or_else(|_| panic!("{outcome:?}"));
    assert_eq!(pages.len(), 2);
    let mut colours = BTreeSet::new();
    for page in &pages {
        assert_eq!((&page["overflow"], &page["foreign"]), (&0.into(), &0.into()));
        for (file, plot) in page["plots"].as_object().unwrap() {
            assert!(plot["clashes"] == Value::Array(vec![]), "{file}: {}", plot["clashes"]);
            assert!(plot["isXml"] == true, "{file}");
            let has_unit = |axis: usize| plot["axes"][axis].as_str().unwrap().ends_with(')');
            assert!(has_unit(0) && has_unit(1), "{file}");
            let saved = fs::read_to_string(folder.join(file)).unwrap();
            assert!(fs::read_to_string(folder.join("report.html")).unwrap().contains(&saved));
            let marks = plot["marks"].as_array().unwrap().iter();
            colours
                .extend(marks.map(|mark| [&mark["mode"], &mark["colour"]].map(Value::to_string)));
        }
    }
    let distinct = |index: usize| BTreeSet::from_iter(colours.iter().map(|it| &it[index])).len();
    assert_eq!([colours.len(), distinct(0), distinct(1)], [3; 3], "{colours:?}");
    pages
}

#[test]
fn a_stored_sweep_gives_its_findings_again() {
    let parent = tempfile::tempdir().unwrap();
    let folder = copy(parent.path(), "old");
    let text = report("{}", &[&folder]);
    for finding in [
        "conveyor moves 61.3 M items/s: 158 times the rate of the fastest raw mode, direct-nbi",
        "stops gaining between 2 KiB and 64 KiB items",
        "Raw operations win at 64 KiB",
        "export WINDROW_HOPS=1 WINDROW_BUFFER_BYTES=1MiB",
        "6 of 44 points failed",
    ] {
        assert!(text.contains(finding), "{finding} in {text}");
    }
    assert_eq!(csv_rows(&folder).len(), 44);
    assert_eq!(stored_rows(&folder), stored_rows(&fixture("sweep-1")));
}

#[test]
fn a_browser_shows_the_figures_of_the_results() {
    if !has_program("chromium") {
        return;
    }
    let parent = tempfile::tempdir().unwrap();
    let (folder, out) = (copy(parent.path(), MARKUP), parent.path().join("out"));
    report("{} --out {}", &[&folder, &out]);
    assert_eq!(csv_rows(&out)[0]["label"], format!("'{MARKUP}"));
    let rows = stored_rows(&folder);
    let is_near = |shown: f64, right: f64| (shown / right - 1.0).abs() < 0.01;
    for page in browse(&out) {
        assert_eq!(page["heading"], MARKUP);
        assert!(page["findings"].as_str().unwrap().contains("158 times the rate"));
        let table: Vec<Vec<String>> = serde_json::from_value(page["table"].clone()).unwrap();
        assert_eq!(table.len(), 1 + rows.len());
        for (cells, row) in table[1..].iter().zip(&rows) {
            let cells = BTreeMap::from_iter(table[0].iter().map(String::as_str).zip(cells));
            assert!(
                row["mode"] == *cells["mode"] && row["pes"] == cells["PEs"].parse::<u64>().unwrap()
            );
            match cells["M items/s"].parse::<f64>() {
                Ok(shown) => assert!(is_near(shown * 1e6, rate(row)), "{cells:?}"),
                Err(_) => assert!(row["status"] == "failed" && cells["check"] == "FAILED"),
            }
        }

        // These plots hold 4 PEs, 1 hop and buffers of 64 KiB.
        let stored = |mode: &str, bytes: &Value| {
            let is_held = |it: &Value| it["hops"] == 1 && it["buffer_bytes"] == 65_536;
            let mut points = rows.iter().filter(|it| it["pes"] == 4 && it["item_bytes"] == *bytes);
            rate(
                points
                    .find(|it| it["mode"] == mode && (mode != "conveyor" || is_held(&it["point"])))
                    .unwrap(),
            )
        };
        for (measure, marks) in [("rate", 9), ("gain", 3)] {
            let plot = &page["plots"][format!("scatter-ofi-{measure}-by-item-size.svg")];
            assert_eq!(plot["marks"].as_array().unwrap().len(), marks);
            for mark in plot["marks"].as_array().unwrap() {
                let own = stored(mark["mode"].as_str().unwrap(), &mark["x"]);
                let raw = stored("direct", &mark["x"]).max(stored("direct-nbi", &mark["x"]));
                let right = if measure == "rate" { own } else { own / raw };
                assert!(is_near(mark["value"].as_f64().unwrap(), right), "{mark} for {right}");
            }
            // A gain of 3.80 at 2 KiB and of 0.670 at 64 KiB.
            assert!(plot["texts"].as_array().unwrap().contains(&"crossover near 29 KiB".into()));
        }
        let heat = page["plots"]["scatter-ofi-traffic.svg"]["texts"].as_array().unwrap();
        let routed = rows.iter().find(|row| row["pes"] == 4 && row["hops"] == 2).unwrap();
        let first = format!("{:.2} MB", routed["traffic"][0][0].as_f64().unwrap() / 1e6);
        assert!(heat.contains(&first.into()), "{heat:?}");
    }
}

#[test]
fn sweeps_are_compared_point_by_point_and_their_labels_stay_text() {
    let parent = tempfile::tempdir().unwrap();
    let label = format!("{MARKUP}</text>\u{1b}{}", "W".repeat(60));
    let [old, new] = [copy(parent.path(), "old"), faster(parent.path(), &label)];
    let out = parent.path().join("both");
    let text = report("{} {} --out {}", &[&old, &new, &out]);
    assert!(text.contains("conveyor 2.00, direct 1.00, direct-nbi 1.00"), "{text}");
    assert!(!text.contains('\u{1b}') && csv_rows(&out).len() == 88);
    windrow("report {} {} --out {}", &[&old, &new, &old]).assert_failure(1, &["would be lost"]);
    if has_program("chromium") {
        for page in browse(&out) {
            assert_eq!(page["heading"], format!("old · {}", label.replace('\u{1b}', " ")));
            let plot = &page["plots"]["scatter-ofi-rate-by-item-size.svg"];
            assert_eq!(plot["marks"].as_array().unwrap().len(), 18);
            assert!(plot["texts"].to_string().contains("=1+1 <b>"));
        }
    }
}

#[test]
fn newer_or_damaged_results_are_refused_and_new_fields_are_not() {
    let parent = tempfile::tempdir().unwrap();
    for (file, from, to, cause) in [
        ("sweep.json", "\"format\": 1", "\"format\": 3", "it has format 3"),
        ("results.jsonl", "\"format\":1", "\"format\":3", "line 1: it has format 3"),
        ("results.jsonl", "\n", "\n{\n", "line 2: it is damaged"),
        (
            "results.jsonl",
            "\"buffer_bytes\":8192,\"table",
            "\"buffer_bytes\":65536,\"table",
            "twice",
        ),
    ] {
        let folder = copy(parent.path(), cause);
        edit(&folder.join(file), from, to);
        windrow("report {}", &[&folder]).assert_failure(1, &[&format!("{file}: "), cause]);
    }
    windrow("report {}", &[parent.path()]).assert_failure(1, &["no sweep is there"]);
    let folder = copy(parent.path(), "later");
    edit(&folder.join("results.jsonl"), "\"format\":1", "\"format\":1,\"joules\":3");
    assert!(report("{}", &[&folder]).contains("Of all 26 settings"));
    edit(&folder.join("results.jsonl"), "\"verified\":true", "\"verified\":false");
    assert!(report("{}", &[&folder]).contains("7 of 44 points failed"));
    fs::write(folder.join("results.jsonl"), "").unwrap();
    assert!(report("{}", &[&folder]).contains("it has 0 of its 44 points"));
}

/// A conveyor on 2 PEs: the buffer size that was asked for, and its rate in each run. With none
/// asked for, it had 64 KiB.
type Job = (Option<u64>, &'static [f64]);

/// A sweep of these jobs, made from the fixture's first row.
fn invent(parent: &Path, name: &str, jobs: &[Job]) -> PathBuf {
    let folder = copy(parent, name);
    let first = stored_rows(&folder).remove(0);
    let rows = Vec::from_iter(jobs.iter().map(|&(asked, rates)| {
        let mut row = first.clone();
        (row["point"]["hops"], row["point"]["buffer_bytes"]) = (Value::Null, asked.into());
        (row["buffer_bytes"], row["items"]) = (asked.unwrap_or(65_536).into(), 1.into());
        row["runs"] = rates.iter().map(|rate| 1.0 / rate).collect();
        row["items_per_second"] = rates[0].into();
        row
    }));
    store(&folder, &rows);
    folder
}

/// Replaces the rows of the sweep in the folder, and plans just their points.
fn store(folder: &Path, rows: &[Value]) {
    let path = folder.join("sweep.json");
    let mut about: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    about["points"] = rows.iter().map(|row| row["point"].clone()).collect();
    fs::write(path, about.to_string()).unwrap();
    let lines = String::from_iter(rows.iter().map(|row| format!("{row}\n")));
    fs::write(folder.join("results.jsonl"), lines).unwrap();
}

fn findings(jobs: &[Job]) -> String {
    let parent = tempfile::tempdir().unwrap();
    report("{}", &[&invent(parent.path(), "it", jobs)])
}

#[test]
fn a_win_needs_three_runs_and_a_margin_that_passes_the_drift_between_jobs() {
    let (usual, twin): (Job, Job) = ((None, &[30.0; 3]), (Some(65_536), &[15.0; 3]));
    let wins = |jobs: &[Job]| !findings(jobs).contains("clearly beats the defaults");
    assert!(wins(&[usual, (Some(1024), &[45.0; 3])]));
    assert!(!wins(&[usual, (Some(1024), &[45.0; 2])]));
    assert!(!wins(&[usual, (Some(1024), &[31.0; 3])]));
    assert!(!wins(&[usual, twin, (Some(1024), &[45.0; 3])]));
    assert!(wins(&[usual, twin, (Some(1024), &[90.0; 3])]));
    assert!(findings(&[usual, twin]).contains("30.0 items/s in one job and 15.0 items/s in"));
}

#[test]
fn the_advice_is_to_set_nothing_or_only_what_was_varied() {
    let (usual, small): (Job, Job) = ((None, &[30.0; 3]), (Some(1024), &[60.0; 3]));
    let came_to = "set nothing. Here the defaults came to: export";
    for (jobs, advice) in [
        (&[usual][..], &*format!("{came_to} WINDROW_HOPS=1 WINDROW_BUFFER_BYTES=64KiB")),
        (&[usual, (Some(1024), &[9.0; 3])], &format!("{came_to} WINDROW_BUFFER_BYTES=64KiB")),
        (&[small], "set nothing. Limits"),
        (&[usual, small], "rate: export WINDROW_BUFFER_BYTES=1KiB"),
    ] {
        let text = findings(jobs);
        assert!(text.contains(advice), "{advice} in {text}");
    }
}

#[test]
fn packing_reads_off_and_on_and_is_advised_only_if_packing_wins() {
    let parent = tempfile::tempdir().unwrap();
    let folder = invent(parent.path(), "it", &[(None, &[30.0; 3]), (None, &[60.0; 3])]);
    let unpacked = stored_rows(&folder);
    for (packed, trend, advice) in [
        (1, "30.0 items/s to 60.0", "2.00 times the defaults' rate: export WINDROW_PACKING=on"),
        (0, "60.0 items/s to 30.0", "the defaults came to: export WINDROW_PACKING=off"),
    ] {
        let mut rows = unpacked.clone();
        rows[packed]["point"]["packing"] = "on".into();
        store(&folder, &rows);
        let text = report("{}", &[&folder]);
        let trend = format!("From packing off to packing on, conveyor goes from {trend}");
        for words in ["buffer packing", "64 KiB off", "64 KiB on", &trend, advice] {
            assert!(text.contains(words), "{words} in {text}");
        }
        let plot = fs::read_to_string(folder.join("scatter-ofi-rate-by-packing.svg")).unwrap();
        assert!(plot.contains(">off<") && plot.contains(">on<"), "{plot}");
    }
    let mut rows = unpacked[..1].to_vec();
    rows[0]["point"]["packing"] = "on".into();
    store(&folder, &rows);
    let text = report("{}", &[&folder]);
    assert!(text.contains("was tried, so set only what all runs had: export WINDROW_PACKING=on"));
}

#[test]
fn a_report_replaces_its_own_files_and_no_others() {
    let parent = tempfile::tempdir().unwrap();
    let (old, out) = (copy(parent.path(), "old"), parent.path().join("out"));
    report("{} --out {}", &[&old, &out]);
    let [stale, edited] =
        ["rate", "gain"].map(|it| out.join(format!("scatter-ofi-{it}-by-hops.svg")));
    edit(&edited, "hops", "links");
    assert!(stale.exists());
    report("{} --out {}", &[&invent(parent.path(), "new", &[(None, &[1.0])]), &out]);
    assert!(!stale.exists() && edited.exists());
    for path in ["report.html", "results.csv"].map(|name| out.join(name)) {
        fs::write(&path, "mine").unwrap();
        windrow("report {} --out {}", &[&old, &out]).assert_failure(1, &["would be lost"]);
        assert_eq!(fs::read(&path).unwrap(), b"mine");
        fs::remove_file(path).unwrap();
    }
}

#[test]
fn a_comparison_meets_by_real_shape_and_names_what_else_differs() {
    let parent = tempfile::tempdir().unwrap();
    let one = invent(parent.path(), "one", &[(None, &[10.0; 3])]);
    let other = invent(parent.path(), "other", &[(Some(65_536), &[30.0; 3])]);
    let compare = || report("{} {} --out {}", &[&one, &other, &parent.path().join("out")]);
    let text = compare();
    assert!(text.contains("conveyor 3.00") && !text.contains("differ in"), "{text}");
    edit(&other.join("sweep.json"), r#""file":null"#, r#""file":"g""#);
    edit(&other.join("sweep.json"), r#""arguments":[]"#, r#""arguments":["-z3"]"#);
    edit(&other.join("sweep.json"), r#":"14MiB""#, r#":"15MiB""#);
    edit(&other.join("results.jsonl"), r#""net""#, r#""tcp""#);
    assert!(compare().contains("differ in: input file, kernel options, job options, provider."));
}
