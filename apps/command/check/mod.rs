//! `windrow check`: describes the job that it finds itself in, tries every kind of operation, measures the
//! network, and says what it has found.
//!
//! The job is an owned [`Job`], so a failure of the job comes back as an error, and PE 0 can still finish
//! its report. A thread ends the check at its deadline, even if the job has hung in its start-up.

mod conveyors;
mod findings;
mod nodes;
mod operations;
mod output;
mod report;
mod setup;
mod speed;
mod text;

use std::sync::Arc;
use std::time::Duration;

use windrow::{Error, ErrorKind, Job, Pe, Result, Settings};

use self::nodes::{Nodes, Path};
use self::output::Output;
use self::report::{Report, Status, Trial};
use self::setup::PeSetup;
use crate::failure::Failure;
use crate::harness;
use crate::job_options::JobOptions;

/// A shorter network timeout could take a busy PE for a dead one.
const LEAST_NETWORK_TIMEOUT: f64 = 5.0;

#[derive(clap::Args)]
pub struct Options {
    /// Report a fault and exit if the check has not finished after this many seconds
    #[arg(long, value_name = "S", default_value = "120", value_parser = crate::units::seconds)]
    timeout: Duration,
    /// Print the report as one JSON object, and nothing else
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    job: JobOptions,
}

impl Options {
    pub fn start(&self) -> std::result::Result<(), Failure> {
        // Make the library's timeouts expire before the deadline, because the library's message
        // names the peer that is silent or stuck.
        let (mut job, seconds) = (self.job.clone(), self.timeout.as_secs_f64());
        for (name, value) in [("network-timeout", seconds / 4.0), ("stall-report", seconds / 2.0)] {
            if !job.is_set(name) {
                job.supply(name, value.clamp(LEAST_NETWORK_TIMEOUT, 3600.0));
            }
        }
        let settings = job.settings()?;
        if settings.simulates() {
            return Err(Failure::usage(
                "check tests real machines, so it cannot run on --fabric sim",
            ));
        } else if !windrow::launched() {
            return harness::start_processes(&settings);
        }
        let output =
            Arc::new(Output::new(Report::new(setup::given_settings(&self.job)), self.json));
        output.end_after(self.timeout)?;
        let job = Job::join(&settings).unwrap_or_else(|error| {
            output.update(|report| report.offers = Some(crate::info::network(&settings)));
            output.fail(error)
        });
        output.set_rank(job.rank());
        // Dropping a failed job would tell the launcher to wait for the other PEs, which may be stuck.
        check(&job, &settings, &output).unwrap_or_else(|error| output.fail(error));
        output.begin("the end of the job");
        job.finish().unwrap_or_else(|error| output.fail(error));
        output.finish()
    }
}

/// Collective: all steps of the check. An error is a fault after which the check cannot go on.
fn check(job: &Job, settings: &Settings, output: &Output) -> Result<()> {
    harness::check_pes(settings, job.size())?;
    output.begin("the first collectives");
    let nodes = job.query(|pe| {
        let (nodes, own) = (Nodes::find(pe)?, PeSetup::of(pe, settings)?);
        let all = own.gather(pe)?;
        output.update(|report| report.describe(pe, nodes.count(), all, settings));
        Ok::<_, Error>(nodes)
    })?;

    let attempt = |name: &str, path: Option<Path>, body: &dyn Fn(&Pe) -> Result<Tally>| {
        let mut trial = Trial::new(name, path);
        output.begin(&trial.title());
        let outcome = job.query(|pe| {
            let Tally { wrong, items_per_second } = body(pe)?;
            trial.items_per_second = items_per_second;
            pe.world().collect(&Vec::from_iter((wrong > 0).then_some(pe.rank())))
        });
        match unless_refused(job, outcome)? {
            Ok(ranks) if ranks.is_empty() => {}
            Ok(ranks) => (trial.status, trial.wrong_on) = (Status::Wrong, ranks),
            Err(refusal) => (trial.status, trial.refusal) = (Status::Skipped, Some(refusal)),
        }
        output.update(|report| report.trials.push(trial));
        Ok::<_, Error>(())
    };
    if nodes.count() > 1 {
        let reach = |pe: &Pe| operations::reach(pe, &nodes).map(Tally::from);
        attempt("gets from each node to every other", None, &reach)?;
    }
    for path in nodes.paths() {
        let partners = nodes.partners(job.rank(), path);
        for (name, operation) in operations::ONE_SIDED {
            attempt(name, Some(path), &|pe| operation(pe, partners).map(Tally::from))?;
        }
        let large_item = |pe: &Pe| conveyors::large_items(pe, partners).map(Tally::from);
        attempt("large items of a queue", Some(path), &large_item)?;
    }
    attempt("collectives and teams", None, &|pe| operations::collectives(pe).map(Tally::from))?;
    for (hops, name) in [(1, "1 hop"), (2, "2 hops"), (3, "3 hops")] {
        attempt(&format!("conveyors of {name}"), None, &|pe| conveyors::exchange(pe, hops))?;
    }

    output.begin("the timings");
    let speeds = unless_refused(job, job.query(|pe| speed::measure(pe, &nodes)))?;
    output.update(|report| report.add_speeds(speeds));
    Ok(())
}

/// What one PE has seen in a trial.
struct Tally {
    /// The number of wrong values.
    wrong: usize,
    /// The rate of the whole job, if the trial was timed.
    items_per_second: Option<f64>,
}

impl From<usize> for Tally {
    fn from(wrong: usize) -> Self {
        Self { wrong, items_per_second: None }
    }
}

/// Separates refusals from faults. The inner error is the message of a refusal by the job's
/// settings or memory limits, after which the check goes on.
fn unless_refused<T>(job: &Job, outcome: Result<T>) -> Result<std::result::Result<T, String>> {
    let is_refusal = |it: &Error| matches!(it.kind(), ErrorKind::Memory | ErrorKind::Setting);
    match outcome {
        Err(error) if is_refusal(&error) && job.failure().is_none() => Ok(Err(error.to_string())),
        outcome => outcome.map(Ok),
    }
}
