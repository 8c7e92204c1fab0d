//! Runs the `windrow` binary under a deadline.
#![allow(dead_code)]

use std::ffi::OsStr;
use std::io::{Read, Seek};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

pub const WINDROW: &str = env!("CARGO_BIN_EXE_windrow");
const DEADLINE: Duration = Duration::from_secs(120);

#[derive(Debug)]
pub struct Outcome {
    pub status: Option<i32>,
    pub out: String,
    pub err: String,
}

impl Outcome {
    /// Checks the status, and that there is one message, with all these words.
    #[track_caller]
    pub fn assert_failure(&self, status: i32, words: &[&str]) {
        assert_eq!((self.status, self.err.lines().count()), (Some(status), 1), "{self:?}");
        assert!(words.iter().all(|word| self.err.contains(word)), "{words:?} in {self:?}");
    }

    /// Checks that `windrow check --json` has failed, and that its first finding is a fault with all these
    /// words. Returns the report.
    #[track_caller]
    pub fn check_fault(&self, words: &[&str]) -> serde_json::Value {
        let line = self.out.lines().next().unwrap_or_else(|| panic!("{self:?}"));
        let report = exact_json(line);
        let (first, is_ok) = (&report["findings"][0], &report["ok"]);
        assert!(self.status != Some(0) && is_ok == false && first["level"] == "fault", "{self:?}");
        let text = first["text"].as_str().unwrap();
        assert!(words.iter().all(|word| text.contains(word)), "{words:?} in {text:?}");
        report
    }

    /// The JSON rows of a run that succeeded.
    #[track_caller]
    pub fn rows(&self) -> Vec<serde_json::Value> {
        assert_eq!((self.status, self.err.as_str()), (Some(0), ""), "{self:?}");
        self.out.lines().map(exact_json).collect()
    }
}

/// A process that is killed if it outlives its test.
pub struct Running {
    pub child: Child,
    streams: [std::fs::File; 2],
    /// The command, for a test that it outlasts.
    words: String,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        Self::start_reading(command, Stdio::null())
    }

    pub fn start_reading(command: &mut Command, input: impl Into<Stdio>) -> Self {
        let streams = [(); 2].map(|()| tempfile::tempfile().unwrap());
        let [out, err] = streams.each_ref().map(|file| file.try_clone().unwrap());
        command.env("RUST_BACKTRACE", "0").stdin(input).stdout(out).stderr(err);
        Self { child: command.spawn().unwrap(), streams, words: format!("{command:?}") }
    }

    /// Its children, in the order that it started them.
    pub fn children(&self) -> Vec<rustix::process::Pid> {
        let list = std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", self.child.id()));
        let pid = |word: &str| rustix::process::Pid::from_raw(word.parse().ok()?);
        list.unwrap_or_default().split_whitespace().filter_map(pid).collect()
    }

    /// What it has printed on standard output so far.
    pub fn output(&self) -> String {
        let mut bytes = vec![0; self.streams[0].metadata().unwrap().len() as usize];
        self.streams[0].read_exact_at(&mut bytes, 0).unwrap();
        String::from_utf8_lossy(&bytes).into()
    }

    pub fn finish(mut self) -> Outcome {
        let ending = format!("the end of {}", self.words);
        let status = eventually(&ending, || self.child.try_wait().unwrap()).code();
        let [out, err] = self.streams.each_mut().map(|file| {
            let mut text = String::new();
            file.rewind().and_then(|()| file.read_to_string(&mut text)).unwrap();
            text
        });
        Outcome { status, out, err }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

#[track_caller]
pub fn eventually<T>(what: &str, mut poll: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = poll() {
            return value;
        }
        assert!(start.elapsed() < DEADLINE, "timed out before {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// `words` is split at spaces, and each `{}` in it stands for the next of `paths`.
pub fn command(words: &str, paths: &[&Path]) -> Command {
    let mut paths = paths.iter().map(|path| path.as_os_str());
    let mut command = Command::new(WINDROW);
    command.args(
        words
            .split(' ')
            .map(|word| if word == "{}" { paths.next().unwrap() } else { OsStr::new(word) }),
    );
    command
}

pub fn windrow(words: &str, paths: &[&Path]) -> Outcome {
    Running::start(&mut command(words, paths)).finish()
}

/// Says that a test is skipped for lack of something, and returns false. Under CI it fails.
pub fn skipped(missing: &str) -> bool {
    assert!(std::env::var_os("CI").is_none(), "{missing} is missing");
    say_skipped(missing)
}

fn say_skipped(missing: &str) -> bool {
    use std::io::Write;
    // Unlike `eprintln!`, this is not captured.
    std::io::stderr().write_all(format!("skipped: {missing} is missing\n").as_bytes()).unwrap();
    false
}

pub fn has_libfabric() -> bool {
    windrow::describe_network(&windrow::Settings::default()).is_ok() || skipped("libfabric")
}

/// Whether a program is on `PATH`; if not, the test is skipped.
pub fn has_program(name: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).any(|folder| folder.join(name).is_file()) || skipped(name)
}

/// serde_json checks that the line is JSON, and json5 reads its floats to the last bit.
fn exact_json(line: &str) -> serde_json::Value {
    serde_json::from_str::<serde_json::Value>(line).unwrap();
    json5::from_str(line).unwrap()
}

/// The rows of the results.jsonl in a folder.
pub fn stored_rows(folder: &Path) -> Vec<serde_json::Value> {
    let text = std::fs::read_to_string(folder.join("results.jsonl")).unwrap();
    text.lines().map(exact_json).collect()
}

/// Those of its results.csv, by the names of the columns.
pub fn csv_rows(folder: &Path) -> Vec<std::collections::HashMap<String, String>> {
    let mut reader = csv::Reader::from_path(folder.join("results.csv")).unwrap();
    reader.deserialize().map(Result::unwrap).collect()
}

/// The folder of real matrices beside the project. Tests pass without it, even under CI.
pub fn shared_data() -> Option<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/data");
    (folder.is_dir() || say_skipped("../shared/data")).then_some(folder)
}
