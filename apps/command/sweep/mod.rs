//! `windrow sweep`: runs kernels over lists of settings, and stores each point as it finishes.

mod flags;
mod job;
mod keeper;
mod plan;
mod progress;

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Duration;

use self::job::Runner;
pub use self::keeper::Keeper;
use self::plan::Plan;
use self::progress::Progress;
use crate::failure::Failure;
use crate::job_options::JobOptions;
use crate::report;
use crate::results::{About, Asked, Store, Sweep};

const MOST_LABEL_CHARS: usize = 200;

#[derive(clap::Args)]
#[command(after_help = "Lists have commas between their values, and every combination is run. \
    With none of --kernel, --item-bytes, --buffer-bytes, --hops, --packing, -T and --skew, the \
    sweep takes scatter through item sizes, buffer sizes, PEs and hops, one at a time, in about a \
    minute.")]
pub struct Options {
    /// The folder for the results and the report. To resume an unfinished sweep, repeat its command
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// The sweep's name in reports [default: the folder's name]
    #[arg(long, value_name = "TEXT", value_parser = label, allow_hyphen_values = true)]
    label: Option<String>,
    /// Stop a job after this many seconds; one job runs all modes of one setting
    #[arg(long, value_name = "S", default_value = "300", value_parser = crate::units::seconds)]
    timeout: Duration,
    #[command(flatten)]
    asked: Asked,
    #[command(flatten)]
    job: JobOptions<true>,
}

fn label(text: &str) -> Result<String, String> {
    let fits = !text.trim().is_empty() && text.chars().count() <= MOST_LABEL_CHARS;
    fits.then(|| text.into()).ok_or(format!("expected 1 to {MOST_LABEL_CHARS} characters"))
}

impl Options {
    /// `cli` is the parser of the whole `windrow` command, which checks the jobs' flags.
    pub fn start(self, cli: &clap::Command) -> Result<(), Failure> {
        let Self { out, label, timeout, asked, job } = self;
        let asked = asked.complete(&job)?;
        let plan = Plan::new(&asked, &job.settings()?)?;
        let runner = Runner::new(cli, &asked, &plan.points, timeout)?;
        let mut store =
            Store::open(&out, About::new(label, asked.clone(), plan.points, plan.left_out))?;

        let Sweep { about, rows, .. } = store.sweep();
        let stored = HashSet::<_>::from_iter(rows.iter().map(|row| row.point.key()));
        let mut missing = about.points.clone();
        missing.retain(|point| !stored.contains(&point.key()));
        let mut progress = Progress::start(about, missing.len());
        let mut rest = &missing[..];
        while let points @ [_, ..] = plan::first_job(rest) {
            rest = &rest[points.len()..];
            progress.begin(points);
            let Some(rows) = runner.run(points, store.sweep())? else { break };
            let rows = store.add(rows)?;
            progress.end(rows);
        }
        drop(progress);
        runner.into_warnings().iter().for_each(crate::text::warn);

        let sweep = store.sweep();
        let (stored, planned) = (sweep.rows.len(), sweep.about.points.len());
        report::publish(std::slice::from_ref(sweep), &out, stored == planned)?;
        let failed = sweep.rows.iter().filter(|row| !row.is_good()).count();
        if stored < planned {
            let kept = format!("{stored} of {planned} points are stored");
            Err(Failure::new(1, format!("interrupted; {kept}, and the same command resumes")))
        } else if failed > 0 {
            let cure = "to try them again, delete their lines from results.jsonl";
            Err(Failure::new(1, format!("{failed} of {planned} points failed; {cure}")))
        } else {
            Ok(())
        }
    }
}
