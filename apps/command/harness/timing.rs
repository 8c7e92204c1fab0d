//! Times and checks the runs of a kernel's modes.

use std::time::{Duration, Instant};

use windrow::{Pe, Result};

use super::counts::{self, Counts};
use super::footprint::Footprint;
use super::output::is_standard_output;
use super::pacing::Inputs;
use super::progress::Progress;
use super::report::{self, Measurement, Report, unprinted};
use super::traffic::Meter;
use super::{Kernel, KernelOptions, Mode, Prepare, Size, Verdict};
use crate::text::say;

/// A benchmark on a file that takes longer than this mentions `--once`.
const LONG_RUN: Duration = Duration::from_secs(3);

impl<T: Size> KernelOptions<T> {
    pub(super) fn measure(
        &self,
        pe: &Pe,
        name: &str,
        modes: &[Mode],
        prepare: Prepare<T>,
        meter: Option<&Meter>,
    ) -> Result<()> {
        let world = pe.world();
        let started = Instant::now();
        let output = self
            .output_path()
            .map(|path| self.output.open(pe, path, &self.input.file))
            .transpose()?;
        let progress = Progress::start(pe)?;
        progress.show("making the input");
        // Beside other modes, `direct` gets the whole of a generated input only in shared memory.
        let is_whole = self.input.has_files()
            || modes.len() == 1
            || (pe.fabric() == "shm" && self.pace.is_none());
        let mut input = self.input.clone();
        input.footprint = Footprint::of(name, is_whole && modes.contains(&Mode::Direct));
        (input.is_once, input.is_checked) = (self.once, !self.once || self.check);
        let make = |own: &T| prepare(pe, &input, own);
        let Inputs { mut kernels, of_mode } = pe.phase("input", || match self.pace {
            _ if self.input.has_files() => Inputs::same(make(&self.own)?, modes),
            Some(most) if pe.traffic().is_none() => Inputs::paced(pe, modes, &self.own, most, make),
            _ => Inputs::usual(pe, modes, &self.own, make),
        })?;
        let mut modes = Vec::from_iter(modes.iter().zip(&of_mode).map(|(&mode, share)| {
            Measurement::new(mode, kernels[share.kernel].work(), share.is_reduced)
        }));
        // The modes take turns, so that noise on the machine slows all modes alike.
        let is_timed = pe.traffic().is_none();
        let is_repeated = is_timed && !self.once && kernels[0].own_seconds().is_none();
        let rounds =
            if is_repeated { 0..=self.repeat.unwrap_or(5) } else { 1..=self.repeat.unwrap_or(1) };
        for round in rounds.clone() {
            for (measurement, share) in modes.iter_mut().zip(&of_mode) {
                let kernel = &mut kernels[share.kernel];
                let (mode, is_kept) = (report::name(measurement.mode), is_timed && round > 0);
                let hint = if is_repeated && input.has_files() {
                    " (add --once for just the answer)"
                } else {
                    ""
                };
                progress.show(format!("{mode}, run {round} of {}{hint}", rounds.end()));
                pe.phase(&mode, || run_once(pe, &mut **kernel, measurement, is_kept, meter))?;
            }
        }

        drop(progress);
        let count_nodes = |_| world.sum(usize::from(pe.shared().rank() == 0));
        let is_written = self.output_path().is_some_and(is_standard_output);
        let summary = if is_written { String::new() } else { kernels[0].summary() };
        let report = Report {
            pe,
            kernel: name,
            modes,
            summary,
            input: input.summary.get(),
            is_checked: input.is_checked,
            advises_once: is_repeated && input.has_files() && started.elapsed() > LONG_RUN,
            nodes: self.pace.map(count_nodes).transpose()?,
        };
        let verified = report.verified();
        if let (Some(output), Ok(())) = (output, &verified) {
            pe.phase("output", || output.write(kernels[0].answer()?))?;
        }
        let printed = match pe.rank() {
            0 if self.once && !self.json => {
                report.input.inspect(|summary| say(&summary.to_string()));
                Ok(())
            }
            0 => report.print(self.json),
            _ => Ok(()),
        };
        world.agree(printed.map_err(unprinted).and(verified))
    }
}

/// Collective: the result of `work`, and its seconds on the slowest PE.
pub fn timed<T>(pe: &Pe, work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    pe.world().barrier()?;
    let start = Instant::now();
    let result = work()?;
    Ok((result, pe.world().max(start.elapsed().as_secs_f64())?))
}

/// Runs a mode and checks its answer. The time is recorded only if `is_kept`.
fn run_once(
    pe: &Pe,
    kernel: &mut dyn Kernel,
    measurement: &mut Measurement,
    is_kept: bool,
    meter: Option<&Meter>,
) -> Result<()> {
    let (world, mode) = (pe.world(), measurement.mode);
    kernel.reset(mode)?;
    let shape = (!mode.is_raw() && kernel.carrier(mode).is_none())
        .then(|| counts::usual_shape(pe))
        .transpose()?;
    let carrier = |kernel: &dyn Kernel| {
        kernel.carrier(mode).or(shape.map(|shape| (shape, counts::all_statistics(pe))))
    };
    let (before, meter) = (carrier(kernel), meter.filter(|_| !mode.is_raw()));
    meter.inspect(|meter| meter.clear(pe));
    world.barrier()?;
    let (start, traffic) = (Instant::now(), pe.traffic());
    let traffic = pe.phase("run", || {
        kernel.run(mode)?;
        let traffic = traffic.zip(pe.traffic());
        world.barrier().map(|()| traffic)
    })?;
    let seconds = world.max(kernel.own_seconds().unwrap_or(start.elapsed().as_secs_f64()))?;
    measurement.work = kernel.work();
    measurement.setup_seconds = kernel.setup_seconds().filter(|_| is_kept);
    measurement.seconds.extend(is_kept.then_some(seconds));
    measurement.counts = Counts::sum(world, before.zip(carrier(kernel)), traffic)?;
    measurement.traffic = meter.map(|meter| meter.collect(pe)).transpose()?;
    let Verdict { wrong, result } = pe.phase("check", || kernel.check())?;
    let counts = result.into_iter().map(|(name, count)| (name, count.into()));
    let reals = kernel.real_results().into_iter().map(|(name, real)| (name, real.into()));
    (measurement.wrong, measurement.result) =
        (measurement.wrong.max(wrong), counts.chain(reals).collect());
    Ok(())
}
