//! Decides how much input each mode gets, so that a slow mode does not hold up the others.

use std::ops::Range;
use std::time::Instant;

use windrow::{Pe, Result};

use super::{Kernel, Mode, Size};

/// The fractions of the input on which a mode is tried, in turn, until a trial is long enough to
/// time.
const TRIALS: [f64; 5] = [1.0 / 4096.0, 1.0 / 512.0, 1.0 / 64.0, 1.0 / 8.0, 1.0];
/// A trial is long enough once it takes this many times as long as the shortest trial, within the
/// bounds below.
const GROWTH: f64 = 3.0;
const LONG_ENOUGH: Range<f64> = 0.004..0.5;
/// A run may last this many times the fixed cost of a session. A shorter run would time little but
/// that cost.
const SESSIONS: f64 = 10.0;
/// The largest factor by which an aggregating mode's input may shrink when it is scaled again,
/// so that one noisy run cannot leave the mode too few items to fill its buffers.
const MOST_SHRINKING: f64 = 3.0;
/// A mode's input is scaled again if the ratio of its time to the fastest mode's is outside this
/// range.
const TOLERATED: Range<f64> = 0.6..1.15;

/// The most inputs that are held at once, if each mode has its own.
pub const MOST_INPUTS: u64 = 4;

type Made<'pe> = Box<dyn Kernel + 'pe>;

/// The fraction `share` of `count`, but at least 1.
pub fn part(count: u64, share: f64) -> u64 {
    if share >= 1.0 { count } else { ((count as f64 * share) as u64).max(1).min(count) }
}

/// What one mode works on.
#[derive(Clone, Copy)]
pub struct Share {
    /// An index into [`Inputs::kernels`].
    pub kernel: usize,
    /// Whether that kernel's input is smaller than the user asked for.
    pub is_reduced: bool,
}

/// The input of each mode. Every constructor is collective.
pub struct Inputs<'pe> {
    pub kernels: Vec<Made<'pe>>,
    /// In the order of the modes.
    pub of_mode: Vec<Share>,
}

impl<'pe> Inputs<'pe> {
    pub fn same(kernel: Made<'pe>, modes: &[Mode]) -> Result<Self> {
        let of_mode = vec![Share { kernel: 0, is_reduced: false }; modes.len()];
        Ok(Self { kernels: vec![kernel], of_mode })
    }

    /// Gives each mode the whole input, which is `kernels[0]`. Over a network, raw modes that run
    /// beside other modes get a small input instead, as they would take hundreds of times as long.
    pub fn usual<T: Size>(
        pe: &Pe,
        modes: &[Mode],
        size: &T,
        make: impl Fn(&T) -> Result<Made<'pe>>,
    ) -> Result<Self> {
        let mut inputs = Self::same(make(size)?, modes)?;
        let is_mixed = modes.iter().any(|it| it.is_raw()) && !modes.iter().all(|it| it.is_raw());
        if let Some(reduced) = size.reduced().filter(|_| is_mixed && pe.fabric() != "shm") {
            inputs.kernels.push(make(&reduced)?);
            for (share, _) in inputs.of_mode.iter_mut().zip(modes).filter(|it| it.1.is_raw()) {
                *share = Share { kernel: 1, is_reduced: true };
            }
        }
        Ok(inputs)
    }

    /// Gives each mode as much input as it can process while the fastest mode processes the whole
    /// input, or in `most` seconds if that is less. Every PE sees the same times, and so decides
    /// the same.
    pub fn paced<T: Size>(
        pe: &Pe,
        modes: &[Mode],
        size: &T,
        most: f64,
        make: impl Fn(&T) -> Result<Made<'pe>>,
    ) -> Result<Self> {
        if size.scaled(1.0).is_none() || modes.len() == 1 && most.is_infinite() {
            return Self::same(make(size)?, modes);
        }
        let make = |share: f64| make(&size.scaled(share).expect("it scales"));
        let estimates = estimate(pe, modes, make)?;
        let sessions = estimates.iter().zip(modes).filter(|it| !it.1.is_raw());
        let most = sessions.map(|it| SESSIONS * it.0.fixed).fold(most, f64::max);
        let spell = estimates.iter().map(|it| it.whole).fold(most, f64::min);
        let mut shares =
            Vec::from_iter(estimates.iter().map(|it| (spell / it.whole).max(T::LEAST_SHARE)));

        // Rates change with the size, so correct the estimates once, at about the real size.
        let mut kernels = shares.iter().map(|&share| make(share)).collect::<Result<Vec<_>>>()?;
        let timed = kernels.iter_mut().zip(modes).map(|(it, &mode)| time(pe, &mut **it, mode));
        let times = timed.collect::<Result<Vec<_>>>()?;
        let wholes = Vec::from_iter(times.iter().zip(&shares).map(|(time, share)| time / share));
        let spell = wholes.iter().copied().fold(most, f64::min);
        for (index, (time, whole)) in times.iter().zip(wholes).enumerate() {
            let least = if modes[index].is_raw() { 0.0 } else { shares[index] / MOST_SHRINKING };
            let share = (spell / whole).max(least).max(T::LEAST_SHARE);
            if share != shares[index] && (share == 1.0 || !TOLERATED.contains(&(time / spell))) {
                drop(kernels.remove(index));
                kernels.insert(index, make(share)?);
                shares[index] = share;
            }
        }
        // A size such as `--scale` changes in steps, and may have been rounded up to the whole
        // input.
        let items = |kernel: usize| kernels[kernel].work().items;
        let whole = shares.iter().position(|&share| share == 1.0).map(items);
        let share = |kernel| Share { kernel, is_reduced: Some(items(kernel)) != whole };
        let of_mode = (0..modes.len()).map(share).collect();
        Ok(Self { kernels, of_mode })
    }
}

/// One mode's times, estimated from its trials. Noise and fixed costs only add time, so each field
/// is the least that any trial gave.
#[derive(Clone, Copy)]
struct Estimate {
    /// The seconds of a run over the whole input.
    whole: f64,
    /// The seconds that any run takes, however small its input.
    fixed: f64,
}

fn estimate<'pe>(
    pe: &Pe,
    modes: &[Mode],
    make: impl Fn(f64) -> Result<Made<'pe>>,
) -> Result<Vec<Estimate>> {
    let mut estimates = vec![Estimate { whole: f64::INFINITY, fixed: f64::INFINITY }; modes.len()];
    let mut unsure = Vec::from_iter(0..modes.len());
    for share in TRIALS {
        let mut kernel = make(share)?;
        for index in std::mem::take(&mut unsure) {
            let seconds = time(pe, &mut *kernel, modes[index])?;
            let Estimate { whole, fixed } = &mut estimates[index];
            (*whole, *fixed) = (whole.min(seconds / share), fixed.min(seconds));
            let enough = (GROWTH * *fixed).clamp(LONG_ENOUGH.start, LONG_ENOUGH.end);
            unsure.extend((seconds < enough).then_some(index));
        }
        if unsure.is_empty() {
            break;
        }
    }
    Ok(estimates)
}

/// The shorter of two runs, as the first may open connections and touch new pages.
fn time(pe: &Pe, kernel: &mut dyn Kernel, mode: Mode) -> Result<f64> {
    let mut run = || {
        kernel.reset(mode)?;
        pe.world().barrier()?;
        let start = Instant::now();
        kernel.run(mode)?;
        pe.world().barrier()?;
        pe.world().max(start.elapsed().as_secs_f64().max(1e-9))
    };
    Ok(run()?.min(run()?))
}
