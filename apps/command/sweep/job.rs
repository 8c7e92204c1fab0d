//! Runs the points of one setting as a job, in which their modes take turns.

use std::cell::RefCell;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use indexmap::IndexSet;
use itertools::Itertools;
use rustix::process::{Pid, Signal, kill_process_group};
use windrow::{Settings, ulimit};

use super::flags::{SPELL, check_flags, flags, leader};
use super::keeper::{Stopwatch, stop_flag, wait};
use crate::failure::Failure;
use crate::harness::Figures;
use crate::job_options::SWEEPS_OWN;
use crate::results::{Asked, Point, Row, Status, Sweep};
use crate::text::plain;

/// The most bytes that are kept from the end of a job's standard output, and of its standard error.
const MOST_OUTPUT_BYTES: u64 = 4 << 20;
const MOST_ERROR_CHARS: usize = 600;
/// How long to wait for the sweep's own signal after a job is killed. A batch system signals all
/// processes, in any order.
const SIGNAL_LAG: Duration = Duration::from_millis(50);

pub struct Runner<'a> {
    asked: &'a Asked,
    /// The words of the launcher's command; empty if jobs start their own PEs.
    launcher: Vec<String>,
    program: PathBuf,
    timeout: Duration,
    stop: Arc<AtomicBool>,
    /// The distinct warnings that jobs have printed about reading the input.
    warnings: RefCell<IndexSet<String>>,
}

struct Ended {
    /// `None` if the job was stopped.
    status: Option<ExitStatus>,
    out: String,
    err: String,
    was_suspended: bool,
}

fn broken(cause: io::Error) -> Failure {
    Failure::new(1, format!("cannot run the sweep's jobs: {}", ulimit::describe(&cause)))
}

fn launcher_words(text: &str, points: &[Point]) -> Result<Vec<String>, Failure> {
    let words = shlex::split(text).filter(|words| !words.is_empty());
    let words = words.ok_or_else(|| Failure::usage("--launcher is empty, or has an open quote"))?;
    if !text.contains("{pes}") && !points.iter().map(|point| point.pes).all_equal() {
        return Err(Failure::usage("--launcher needs {pes}, to start several counts of PEs"));
    }
    let (program, path) = (&words[0], std::env::var_os("PATH").unwrap_or_default());
    let is_found = match program.contains('/') {
        true => Path::new(program).is_file(),
        false => std::env::split_paths(&path).any(|folder| folder.join(program).is_file()),
    };
    let missing = || Failure::new(1, format!("the launcher {program:?} was not found"));
    is_found.then(|| words.clone()).ok_or_else(missing)
}

/// The seconds to scale raw modes to, when their job has no aggregating mode to set the pace.
fn spell(points: &[Point], Sweep { about, rows, .. }: &Sweep) -> Option<f64> {
    let workload = points[0].workload();
    let is_partner = |point: &Point| point.workload() == workload && !points.contains(point);
    let is_alone = leader(points).mode.is_raw() && about.points.iter().any(is_partner);
    let partners = rows.iter().filter(|row| is_partner(&row.point));
    let seconds = partners.filter_map(|row| row.figures.seconds).reduce(f64::min);
    is_alone.then(|| seconds.unwrap_or(SPELL))
}

fn drain(mut stream: impl Read) -> String {
    let mut bytes = Vec::new();
    while stream.by_ref().take(MOST_OUTPUT_BYTES).read_to_end(&mut bytes).is_ok_and(|it| it > 0) {
        bytes.drain(..bytes.len().saturating_sub(MOST_OUTPUT_BYTES as usize));
    }
    String::from_utf8_lossy(&bytes).into()
}

fn start_draining(stream: impl Read + Send + 'static) -> io::Result<thread::JoinHandle<String>> {
    thread::Builder::new().spawn(|| drain(stream)).map_err(ulimit::thread_error)
}

/// Parses the figures in a line of a job's output. A launcher may add lines of its own, or put a
/// rank before each line.
fn result(line: &str) -> Option<Figures> {
    crate::json::parse::<Figures>(&line.as_bytes()[line.find('{')?..])
        .ok()
        .filter(|it| it.mode.is_some())
}

impl<'a> Runner<'a> {
    /// Refuses what would make every job of the plan fail.
    pub fn new(
        cli: &clap::Command,
        asked: &'a Asked,
        plan: &[Point],
        timeout: Duration,
    ) -> Result<Self, Failure> {
        if windrow::launched() {
            let cure = "start the sweep without a launcher, and name the launcher with --launcher";
            return Err(Failure::usage(format!("a sweep launches its own jobs; {cure}")));
        }
        check_flags(cli, asked, plan)?;
        let launcher =
            asked.launcher.as_ref().map(|text| launcher_words(text, plan)).transpose()?;
        Ok(Self {
            asked,
            launcher: launcher.unwrap_or_default(),
            program: std::env::current_exe().map_err(broken)?,
            timeout,
            warnings: RefCell::default(),
            stop: stop_flag().map_err(broken)?,
        })
    }

    pub fn into_warnings(self) -> IndexSet<String> {
        self.warnings.into_inner()
    }

    fn is_interrupted(&self) -> bool {
        self.stop.load(Relaxed)
    }

    /// A row for each point, or `None` if the sweep has been interrupted.
    pub fn run(&self, points: &[Point], sweep: &Sweep) -> Result<Option<Vec<Row>>, Failure> {
        if self.is_interrupted() {
            return Ok(None);
        }
        let launch = || self.launch(points, spell(points, sweep)).map_err(broken);
        let mut ended = launch()?;
        // The job's times may include the suspension. It is run again only once, because a batch system
        // that shares out time may suspend every job.
        if ended.was_suspended && !self.is_interrupted() {
            ended = launch()?;
        }
        let warnings = ended.err.lines().filter_map(|line| Some(line.split_once("warning: ")?.1));
        self.warnings.borrow_mut().extend(
            warnings
                .filter(|it| it.contains("--columns") || it.contains("--directed"))
                .map(Into::into),
        );
        if !ended.status.is_some_and(|status| status.success()) {
            thread::sleep(SIGNAL_LAG);
            if self.is_interrupted() {
                return Ok(None);
            }
        }
        let mut rows = Vec::from_iter(points.iter().map(|point| ended.row(point, self.timeout)));
        // The raw modes are the baseline for every hop count, buffer size and packing, so they must
        // not be lost when one such setting fails.
        let is_lost = |row: &Row| row.point.mode.is_raw() && row.figures.items.is_none();
        let lost = Vec::from_iter(rows.iter().filter(|it| is_lost(it)).map(|it| it.point.clone()));
        if !lost.is_empty() && leader(points).setting() != leader(points).workload() {
            let Some(raw) = self.run(&lost, sweep)? else { return Ok(None) };
            rows.retain(|row| !is_lost(row));
            rows.extend(raw);
        }
        Ok(Some(rows))
    }

    fn launch(&self, points: &[Point], spell: Option<f64>) -> io::Result<Ended> {
        let (mut command, pes) = (Command::new(&self.program), points[0].pes.to_string());
        command.args(["keep", "--"]).args(self.launcher.iter().map(|it| it.replace("{pes}", &pes)));
        command.arg(&self.program).args(flags(self.asked, points, spell));
        for setting in Settings::table().iter().filter(|it| SWEEPS_OWN.contains(&it.name)) {
            command.env_remove(setting.variable);
        }
        // The readers start first, so that the lack of a thread leaves no keeper behind.
        let [(out, out_end), (err, err_end)] = [io::pipe()?, io::pipe()?];
        let readers = [start_draining(out)?, start_draining(err)?];
        command.stdin(Stdio::piped()).stdout(out_end).stderr(err_end);
        let mut keeper = command.spawn().map_err(ulimit::spawn_error)?;
        // The command holds the pipes' ends, which would keep the readers waiting.
        drop(command);
        let mut stopwatch = Stopwatch::start();
        let status =
            wait(&mut keeper, || !self.is_interrupted() && stopwatch.read() < self.timeout)?;
        drop(keeper.stdin.take());
        if status.is_none() {
            // Continue the keeper, because a stopped keeper would never end. A keeper that has no
            // process group yet has not started a job that could stop it.
            let _ = kill_process_group(Pid::from_child(&keeper), Signal::CONT);
        }
        keeper.wait()?;
        let [out, err] = readers.map(|reader| reader.join().expect("it does not panic"));
        Ok(Ended { status, out, err, was_suspended: stopwatch.was_suspended })
    }
}

impl Ended {
    fn row(&self, point: &Point, timeout: Duration) -> Row {
        let Some(status) = self.status else {
            let error = format!("stopped after {} s; see --timeout", timeout.as_secs_f64());
            return Row::without_figures(point, Status::Timeout, error);
        };
        let printed = Vec::from_iter(self.out.lines().filter_map(result));
        // A wrong answer in one mode fails the job, but the results of the other modes still count.
        let is_whole = status.success() || printed.iter().any(|it| !it.verified);
        let error = match printed.iter().filter(|it| it.mode == Some(point.mode)).at_most_one() {
            Ok(Some(figures)) if is_whole => {
                let error = (!figures.verified).then(|| "its answer was wrong".into());
                let status = if figures.verified { Status::Ok } else { Status::Failed };
                return Row { figures: figures.clone(), status, error, point: point.clone() };
            }
            Err(_) => {
                "the launcher started separate jobs, not the PEs of one job; check --launcher"
                    .into()
            }
            _ => self.complaint(status),
        };
        Row::without_figures(point, Status::Failed, error)
    }

    fn complaint(&self, status: ExitStatus) -> String {
        // Hydra gives its notices on standard output.
        let said = if self.err.trim().is_empty() { &self.out } else { &self.err };
        let lines = said.lines().map(|line| line.trim().trim_start_matches("error: "));
        let is_news = |line: &&str| line.contains(char::is_alphanumeric) && result(line).is_none();
        // The cause comes last, after any banner.
        let lines = Vec::from_iter(lines.filter(is_news).rev().unique()).iter().rev().join("; ");
        let excess = lines.chars().count().saturating_sub(MOST_ERROR_CHARS);
        let cut = (excess > 0).then_some('…');
        match (lines.is_empty(), status.code()) {
            (true, Some(0)) => "the job printed no result".into(),
            (true, _) => format!("the job ended with {status}"),
            (false, _) => {
                plain(&String::from_iter(cut.into_iter().chain(lines.chars().skip(excess))))
            }
        }
    }
}
