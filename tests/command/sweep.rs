//! `windrow sweep`: what it runs, and what it keeps when things go wrong.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::command::{
    Outcome, Running, csv_rows, eventually, has_libfabric, has_program, stored_rows,
};

/// Six points, in three jobs.
const SMALL: &str = "--fabric shm --pes 2 --mode conveyor,direct --item-bytes 8,16,32 -n 100";

/// A folder that sweeps run in, and whose `out` they write to.
struct Place(TempDir);

impl Place {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn start(&self, words: &str, launcher: Option<&str>) -> Running {
        let mut command = crate::command::command("sweep --out out", &[]);
        command.args(launcher.iter().flat_map(|it| ["--launcher", it])).args(words.split(' '));
        Running::start(command.current_dir(self.0.path()).env("WINDROW_HOPS", "3"))
    }

    fn sweep(&self, words: &str, launcher: Option<&str>) -> Outcome {
        self.start(words, launcher).finish()
    }

    #[track_caller]
    fn complete(&self, words: &str, launcher: Option<&str>) -> (Outcome, Vec<Value>) {
        let outcome = self.sweep(words, launcher);
        assert_eq!(outcome.status, Some(0), "{outcome:?}");
        let rows = self.rows();
        assert!(rows.iter().all(|row| row["verified"] == true && row["status"] == "ok"));
        assert_eq!(distinct(&rows, "/point").len(), rows.len());
        (outcome, rows)
    }

    fn rows(&self) -> Vec<Value> {
        stored_rows(&self.path("out"))
    }

    /// A launcher that runs these lines of shell, with the job's command as its arguments.
    fn script(&self, lines: &str) -> Option<&'static str> {
        fs::write(self.path("launch.sh"), lines).unwrap();
        Some("sh launch.sh")
    }

    /// Whether any process still works in the folder.
    fn is_busy(&self) -> bool {
        let folder = self.0.path().canonicalize().unwrap();
        let mut processes = fs::read_dir("/proc").unwrap().flatten();
        processes.any(|it| fs::read_link(it.path().join("cwd")).is_ok_and(|cwd| cwd == folder))
    }
}

fn distinct(rows: &[Value], pointer: &str) -> BTreeSet<String> {
    rows.iter().map(|row| row.pointer(pointer).unwrap().to_string().replace('"', "")).collect()
}

fn files(folder: &Path) -> BTreeSet<(PathBuf, Vec<u8>)> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

#[test]
fn each_combination_that_makes_sense_is_run_and_the_rest_are_named() {
    let place = Place::new();
    let lists = "--mode conveyor,direct,combine --item-bytes 8,2KiB,8 --buffer-bytes 1KiB,4KiB";
    let words =
        format!("--fabric shm --pes 3 {lists} --hops 1,2 --skew=-0,0 -T 9 -n 300 --repeat 3");
    let (outcome, rows) = place.complete(&words, None);
    let shape =
        |row: &Value| json!([row["mode"], row["item_bytes"], row["buffer_bytes"], row["hops"]]);
    let expected = json!([
        ["conveyor", 8, 1024, 1],
        ["direct", 8, null, 1],
        ["conveyor", 8, 4096, 1],
        ["conveyor", 8, 1024, 2],
        ["conveyor", 8, 4096, 2],
        ["direct", 2048, null, 1],
        ["conveyor", 2048, 4096, 1],
        ["conveyor", 2048, 4096, 2],
    ]);
    assert_eq!(Value::from_iter(rows.iter().map(shape)), expected);
    let page = fs::read_to_string(place.path("out/report.html")).unwrap();
    for what in ["combine for scatter", "table size for", "smaller than their items", "raw modes;"]
    {
        assert!(outcome.err.contains(what) && page.contains(what), "{what} in {outcome:?}");
    }

    let table = csv_rows(&place.path("out"));
    assert_eq!(table.len(), rows.len());
    for (row, line) in rows.iter().zip(table) {
        let mut runs: Vec<f64> = serde_json::from_value(row["runs"].clone()).unwrap();
        runs.sort_by(f64::total_cmp);
        assert_eq!((runs.len(), row["seconds"].as_f64()), (3, Some(runs[1])));
        let items = row["items"].as_f64().unwrap();
        for (column, seconds) in ["most_", "", "least_"].into_iter().zip(runs) {
            assert_eq!(line[&format!("{column}items_per_second")].parse(), Ok(items / seconds));
        }
        assert!(row["format"] == 1 && line["format"] == "1" && row["mode"] == line["mode"]);
        assert_eq!(row["reduced"], items < 900.0);
        if row["mode"] == "conveyor" && row["hops"] == 1 {
            let traffic: [[f64; 3]; 3] = serde_json::from_value(row["traffic"].clone()).unwrap();
            let payload = items * (row["item_bytes"].as_f64().unwrap() + 8.0);
            assert_eq!(traffic.as_flattened().iter().sum::<f64>(), payload);
        }
    }
}

#[test]
fn packing_varies_only_for_buffers_that_may_cross_a_network() {
    let place = Place::new();
    let launcher = place.script(r#"echo "$*" >> jobs; exec "$@""#);
    let words = "--fabric shm,auto --pes 2 --mode conveyor,direct --packing off,on -n 100";
    let (outcome, rows) = place.complete(words, launcher);
    let point = |row: &Value| json!([row["point"]["fabric"], row["mode"], row["point"]["packing"]]);
    let expected = json!([
        ["shm", "conveyor", null],
        ["shm", "direct", null],
        ["auto", "conveyor", null],
        ["auto", "direct", null],
        ["auto", "conveyor", "on"],
    ]);
    assert_eq!(Value::from_iter(rows.iter().map(point)), expected);
    let jobs = fs::read_to_string(place.path("jobs")).unwrap();
    let packs = Vec::from_iter(jobs.lines().map(|job| job.contains("--packing=on")));
    assert_eq!(packs, [false, false, true]);
    assert!(fs::read_to_string(place.path("out/sweep.json")).unwrap().contains("\"format\": 2"));
    let table = csv_rows(&place.path("out"));
    let column = Vec::from_iter(table.iter().map(|line| line["packing"].as_str()));
    assert_eq!(column, ["off", "", "off", "", "on"]);
    for what in ["packing over shm", "packing for the raw modes"] {
        assert!(outcome.err.contains(what), "{what} in {outcome:?}");
    }
    let has_plot =
        |fabric| place.path(&format!("out/scatter-{fabric}-gain-by-packing.svg")).exists();
    assert_eq!(["shm", "auto"].map(has_plot), [false, true]);
    assert_eq!(place.complete(words, launcher).1, rows);
}

#[test]
fn a_sweep_without_the_packing_axis_neither_stores_nor_reports_packing() {
    let place = Place::new();
    let (outcome, _) = place.complete(SMALL, None);
    assert!(!outcome.out.contains("packing"), "{outcome:?}");
    for file in ["out/sweep.json", "out/results.jsonl", "out/report.html"] {
        assert!(!fs::read_to_string(place.path(file)).unwrap().contains("packing"), "{file}");
    }
}

#[test]
fn the_default_sweep_takes_each_axis_over_shm_and_ofi() {
    if !has_libfabric() {
        return;
    }
    let place = Place::new();
    let (outcome, rows) = place.complete("-n 30 --repeat 1 --pes 2,3", None);
    for fabric in ["shm", "ofi"] {
        let rows = Vec::from_iter(rows.iter().filter(|row| row["fabric"] == fabric).cloned());
        let axes = ["/mode", "/item_bytes", "/point/buffer_bytes", "/pes", "/hops"];
        assert_eq!(axes.map(|axis| distinct(&rows, axis).len()), [4, 8, 6, 2, 3]);
        assert!(rows.iter().all(|row| row["provider"].is_string() == (fabric == "ofi")));
        for axis in ["item-size", "buffer-size", "pes", "hops"] {
            for measure in ["rate", "gain", "fill"] {
                assert!(
                    place.path(&format!("out/scatter-{fabric}-{measure}-by-{axis}.svg")).exists()
                );
            }
        }
        let plot = |name| {
            fs::read_to_string(place.path(&format!("out/scatter-{fabric}-{name}.svg"))).unwrap()
        };
        assert!(!plot("traffic").contains("hop") && plot("rate-by-item-size").contains(">64KiB<"));
    }
    assert_eq!(outcome.out.matches("export WINDROW_HOPS=").count(), 2);
}

#[test]
fn over_a_network_a_raw_mode_is_given_fewer_items() {
    if has_libfabric() {
        let words =
            "--kernel histogram --mode conveyor,direct --fabric ofi --pes 2 -n 2M --repeat 1";
        let place = Place::new();
        let (_, rows) = place.complete(words, None);
        assert!(rows[0]["items"] == 4_000_000 && rows[1]["reduced"] == true, "{rows:?}");
        assert_eq!(rows[1]["result"]["total"], rows[1]["items"]);
        // Also when it is tried again by itself.
        fs::write(place.path("out/results.jsonl"), format!("{}\n", rows[0])).unwrap();
        assert_eq!(place.complete(words, None).1[1]["reduced"], true);
    }
}

#[test]
fn any_kernel_is_swept_over_the_axes_that_it_has() {
    let kernels = "histogram,index-gather,toposort,transpose,permute,randperm,triangles,sssp,bfs,\
                   components,pagerank";
    let words =
        format!("--kernel {kernels} --fabric shm --pes 2 -T 5,50 --skew 0,2 -n 60 --repeat 1");
    let (_, rows) = Place::new().complete(&words, None);
    assert_eq!((distinct(&rows, "/kernel").len(), rows.len()), (11, 4 * (4 + 3) + 3 + 5 * 2 + 3));

    let place = Place::new();
    fs::write(place.path("-g"), "a b\nb c\nd a\n").unwrap();
    let words = "--kernel bfs --fabric shm,sim --pes 2 --file=-g -- --source b";
    let (_, rows) = place.complete(words, None);
    assert!(rows.len() == 2 && rows.iter().all(|row| row["result"]["reached"] == 2), "{rows:?}");
    fs::write(place.path("-g"), "a b\nb d\nd a\n").unwrap();
    place.sweep(words, None).assert_failure(1, &["file that has since changed"]);
}

#[test]
fn a_sweep_that_is_killed_midway_resumes_and_has_each_point_once() {
    for signal in [Signal::KILL, Signal::INT] {
        let place = Place::new();
        // The first time round, the second job hangs, with a child that has left its session.
        let launcher = place.script(
            r#"echo >> jobs
            [ "$(wc -l < jobs)" = 2 ] || exec "$@"
            setsid sleep 100 &
            touch hung
            wait"#,
        );
        let running = place.start(SMALL, launcher);
        eventually("the second job hangs", || place.path("hung").exists().then_some(()));
        place.sweep(SMALL, launcher).assert_failure(1, &["another sweep is running"]);
        kill_process(Pid::from_child(&running.child), signal).unwrap();
        let outcome = running.finish();
        assert_eq!(outcome.err.contains("2 of 6 points are stored"), signal == Signal::INT);
        eventually("the job is gone", || (!place.is_busy()).then_some(()));

        let (before, path) = (place.rows(), place.path("out/results.jsonl"));
        assert_eq!((before.len(), csv_rows(&place.path("out")).len()), (2, 2));
        fs::write(&path, fs::read_to_string(&path).unwrap() + r#"{"format":1,"kern"#).unwrap();
        let (_, after) = place.complete(SMALL, launcher);
        assert_eq!((after.len(), &after[..2]), (6, &before[..]));

        // A crash between the rows of one job, and just before the end of a line.
        let text = fs::read_to_string(&path).unwrap();
        fs::write(&path, text.trim_end().rsplit_once('\n').unwrap().0).unwrap();
        let (_, again) = place.complete(SMALL, launcher);
        assert_eq!((again.len(), &again[..5]), (6, &after[..5]));
        assert_eq!(place.complete(SMALL, launcher).1, again);
        assert_eq!(fs::read_to_string(place.path("jobs")).unwrap().len(), 5);
    }
}

#[test]
fn points_that_fail_are_recorded_and_the_sweep_goes_on() {
    let place = Place::new();
    let launcher = place.script(
        r#"case "$*" in
            *item-bytes=8\ *) echo '=<b>no nodes' >&2; exit 3 ;;
            *item-bytes=16*) "$@" | sed '/"direct"/s/"verified":true/"verified":false/'; exit 1 ;;
            *) "$@" | sed 's/^/0: /' ;;
        esac"#,
    );
    for _ in 0..2 {
        let outcome = place.sweep(SMALL, launcher);
        assert!(
            outcome.status == Some(1) && outcome.err.contains("3 of 6 points failed"),
            "{outcome:?}"
        );
        let errors = Value::from_iter(place.rows().iter().map(|row| row["error"].clone()));
        let (absent, wrong) = ("=<b>no nodes", "its answer was wrong");
        assert_eq!(errors, json!([absent, absent, null, wrong, null, null]));
    }
    assert_eq!(csv_rows(&place.path("out"))[0]["error"], "'=<b>no nodes");
    assert!(
        fs::read_to_string(place.path("out/report.html")).unwrap().contains("=&lt;b&gt;no nodes")
    );
}

#[test]
fn a_buffer_size_that_fails_does_not_take_the_raw_modes_with_it() {
    let place = Place::new();
    let words = "--fabric shm --pes 2 --mode conveyor,direct --buffer-bytes 8MiB,1KiB -n 50";
    assert_eq!(place.sweep(&format!("{words} --memory-budget 1MiB"), None).status, Some(1));
    let rows = place.rows();
    let outcomes = Value::from_iter(rows.iter().map(|row| json!([row["mode"], row["status"]])));
    assert_eq!(outcomes, json!([["conveyor", "failed"], ["direct", "ok"], ["conveyor", "ok"]]));
    assert!(rows[0]["error"].as_str().unwrap().contains("memory budget"));
}

#[test]
fn a_job_that_takes_too_long_is_ended_with_all_its_processes() {
    let place = Place::new();
    let words =
        "--kernel pagerank --fabric shm --pes 2,3 -n 100 --timeout 0.5 -- --iterations 1000000000";
    assert_eq!(place.sweep(words, None).status, Some(1));
    assert!(!place.is_busy());
    let rows = place.rows();
    assert!(
        rows.len() == 2
            && rows.iter().all(|it| it["status"] == "timeout" && it["verified"] == false)
    );
}

#[test]
fn a_sweep_that_is_suspended_for_longer_than_its_timeout_goes_on() {
    let words = "--kernel histogram --mode conveyor --fabric shm --pes 1 -n 9 --timeout 4";
    let script = r#"echo $PPID >> keepers; until [ -e go ]; do sleep 0.01; done; exec "$@""#;
    let keepers = |place: &Place| fs::read_to_string(place.path("keepers")).unwrap_or_default();
    // Ctrl-Z stops only the sweep, and a batch system stops the sweep's job too.
    let sweeps = [false, true].map(|stops_job| {
        let place = Place::new();
        let running = place.start(words, place.script(script));
        let keeper = eventually("the job has started", || keepers(&place).trim().parse().ok());
        let (sweep, job) = (Pid::from_child(&running.child), Pid::from_raw(keeper));
        let send = move |signal| {
            job.filter(|_| stops_job).inspect(|&job| kill_process_group(job, signal).unwrap());
            kill_process(sweep, signal).unwrap();
        };
        send(Signal::STOP);
        (place, running, send)
    });
    std::thread::sleep(std::time::Duration::from_millis(4200));
    for (place, running, send) in sweeps {
        send(Signal::CONT);
        fs::write(place.path("go"), "").unwrap();
        let outcome = running.finish();
        assert!(outcome.status == Some(0) && place.rows()[0]["status"] == "ok", "{outcome:?}");
        // The first job's times are not kept, as they may include the suspension.
        assert_eq!(keepers(&place).lines().count(), 2);
    }
}

#[test]
fn a_launcher_is_given_its_words_with_no_shell_between() {
    let place = Place::new();
    place.script(r#"printf '%s\n' "$1" "$2" >> words; shift 2; exec "$@""#);
    let words = "--kernel scatter --mode queue --pes 1,2 -n 9";
    place.complete(words, Some("sh launch.sh n={pes} '$(touch x); *'"));
    let given = fs::read_to_string(place.path("words")).unwrap();
    assert_eq!(given, "n=1\n$(touch x); *\nn=2\n$(touch x); *\n");

    if has_program("mpiexec.hydra") {
        let words = "--kernel scatter --pes 2,3 -n 99";
        let (_, rows) = Place::new().complete(words, Some("mpiexec.hydra -n {pes}"));
        assert!(rows.len() == 8 && distinct(&rows, "/pes").into_iter().eq(["2", "3"]));
    }
}

#[test]
fn other_results_are_never_overwritten() {
    let place = Place::new();
    place.complete(SMALL, None);
    let before = files(&place.path("out"));
    for (more, cause) in [
        ("--seed 2", "another command"),
        ("--hops 2", "another command"),
        ("--bind none", "job options"),
    ] {
        place.sweep(&format!("{SMALL} {more}"), None).assert_failure(1, &[cause, "another --out"]);
    }
    place.complete(&format!("{SMALL} --timeout 99"), None);
    assert!(files(&place.path("out")) == before);
    fs::remove_file(place.path("out/sweep.json")).unwrap();
    place.sweep(SMALL, None).assert_failure(1, &["results.jsonl that would be lost"]);
}

#[test]
fn a_wrong_command_is_refused_before_anything_is_made() {
    let place = Place::new();
    let many = Vec::from_iter((1..=200).map(|it| it.to_string())).join(",");
    for (words, launcher, status, cause) in [
        (
            &*format!("--kernel histogram -T {many} -n {many} --pes {many}"),
            None,
            2,
            "up to 10000 points",
        ),
        ("--kernel bfs --mode direct", None, 2, "no point is left"),
        ("--fabric sim", Some("env"), 2, "no launcher can start"),
        ("--fabric ofi --pes 1", Some("env"), 2, "ofi for one PE"),
        ("-- --hops 2", None, 2, "the sweep sets it"),
        ("-- --source 1", None, 2, "scatter does not take"),
        ("--pes 2,4", Some("env"), 2, "needs {pes}"),
        ("--pes 2", Some("env 'open"), 2, "open quote"),
        ("--pes 2", Some("./absent {pes}"), 1, "was not found"),
        ("--kernel bfs -f absent", None, 1, "absent: No such file"),
    ] {
        place.sweep(words, launcher).assert_failure(status, &[cause]);
    }
    for words in [
        "--hops 4",
        "--packing yes",
        "--pes 0",
        "--item-bytes 7",
        "--repeat 0",
        "--timeout 0",
        "--tools trace",
    ] {
        assert_eq!(place.sweep(words, None).status, Some(2), "{words}");
    }
    assert!(!place.path("out").exists());
}

#[test]
fn a_launcher_has_no_terminal_and_cannot_hang_the_sweep_by_stopping() {
    let place = Place::new();
    let launcher =
        place.script("cut -d ' ' -f 6 /proc/$$/stat > session; echo $PPID > keeper; kill -STOP 0");
    let words = "--kernel scatter --mode queue --pes 2 --timeout 1";
    assert_eq!(place.sweep(words, launcher).status, Some(1));
    assert!(place.rows()[0]["status"] == "timeout" && !place.is_busy());
    let [session, keeper] = ["session", "keeper"].map(|it| fs::read(place.path(it)).unwrap());
    assert_eq!(session, keeper);
}

#[test]
fn an_error_keeps_its_last_words_and_no_results() {
    let place = Place::new();
    let launcher = place.script(r#"seq 1000; echo no nodes; "$@"; exit 3"#);
    place.sweep("--kernel scatter --mode queue --pes 2 -n 9", launcher);
    let error = place.rows()[0]["error"].as_str().unwrap().to_owned();
    assert!(error.starts_with('…') && error.ends_with("1000; no nodes"), "{error}");
}

#[test]
fn a_graph_is_scaled_only_so_far_and_the_report_says_that_it_was() {
    if has_libfabric() {
        let words = "--kernel transpose --fabric ofi --pes 2 -n 6400 --repeat 1";
        let (outcome, rows) = Place::new().complete(words, None);
        assert!(rows[1]["result"]["rows"].as_u64() >= Some(200), "{rows:?}");
        assert!(outcome.out.contains("smaller graphs"), "{outcome:?}");
    }
}
