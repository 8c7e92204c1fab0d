//! Maps values to places on an axis, and chooses its ticks.

/// Values that span more than this ratio get a log scale.
const MOST_LINEAR: f64 = 20.0;
const MOST_TICKS: usize = 8;

pub struct Scale {
    pub is_log: bool,
    /// The values at the two ends of the axis. `places` has their coordinates.
    values: [f64; 2],
    places: [f64; 2],
    pub ticks: Vec<f64>,
}

impl Scale {
    /// A scale with a tick at each of `ticks`, which ascend.
    pub fn through(ticks: Vec<f64>, is_log: bool, places: [f64; 2]) -> Self {
        Self { is_log, values: [ticks[0], ticks[ticks.len() - 1]], places, ticks }
    }

    /// A scale with round ticks that enclose the values. A linear scale starts at 0.
    pub fn around([least, most]: [f64; 2], is_ratio: bool, places: [f64; 2]) -> Self {
        let is_log = least > 0.0 && (is_ratio || most > MOST_LINEAR * least);
        let ticks = if is_log { log_ticks(least, most) } else { linear_ticks(most) };
        Self::through(ticks, is_log, places)
    }

    pub fn place(&self, value: f64) -> f64 {
        let warp = |value: f64| if self.is_log { value.ln() } else { value };
        let ([low, high], [start, end]) = (self.values.map(warp), self.places);
        let part = if high > low { (warp(value) - low) / (high - low) } else { 0.5 };
        start + part * (end - start)
    }
}

fn linear_ticks(most: f64) -> Vec<f64> {
    let most = if most > 0.0 { most } else { 1.0 };
    let decade = 10_f64.powf((most / 6.0).log10().floor());
    let steps = [1.0, 2.0, 5.0, 10.0].map(|step| step * decade);
    let step = steps.into_iter().find(|step| most / step <= 6.0).unwrap_or(steps[3]);
    (0..=(most / step).ceil() as u32).map(|count| f64::from(count) * step).collect()
}

/// The finest round ticks that are few enough.
fn log_ticks(least: f64, most: f64) -> Vec<f64> {
    let decades = least.log10().floor() as i32..=most.log10().ceil() as i32;
    let within = |steps: &[f64]| {
        let all =
            decades.clone().flat_map(|it| steps.iter().map(move |step| step * 10_f64.powi(it)));
        let all = Vec::from_iter(all);
        let first = all.iter().rposition(|&tick| tick <= least).unwrap_or(0);
        all[first..=all.iter().position(|&tick| tick >= most).unwrap_or(all.len() - 1)].to_vec()
    };
    let mut choices = [&[1.0, 1.5, 2.0, 3.0, 5.0, 7.0][..], &[1.0, 2.0, 5.0], &[1.0, 3.0]]
        .into_iter()
        .map(within);
    choices.find(|ticks| ticks.len() <= MOST_TICKS).unwrap_or_else(|| within(&[1.0]))
}

#[test]
fn ticks_are_round_and_surround_the_values() {
    let ticks = |range, is_ratio| Scale::around(range, is_ratio, [0.0, 1.0]).ticks;
    assert_eq!(ticks([30.0, 87.0], false), [0.0, 20.0, 40.0, 60.0, 80.0, 100.0]);
    assert_eq!(ticks([3e4, 2e8], false), [1e4, 1e5, 1e6, 1e7, 1e8, 1e9]);
    assert_eq!(ticks([0.6, 30.0], true), [0.5, 1.0, 2.0, 5.0, 10.0, 20.0, 50.0]);
}
