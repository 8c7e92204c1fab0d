//! The specification's output fields for one kind of search.

#[derive(Default)]
pub struct Searches {
    seconds: Vec<f64>,
    /// For each search, the input edges within the component that it covered.
    edges: Vec<f64>,
}

/// The mean, and the standard deviation of a sample; which is 0 for a single value.
fn mean_and_deviation(values: &[f64]) -> [f64; 2] {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    let squares = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>();
    [mean, (squares / (values.len() - 1).max(1) as f64).sqrt()]
}

/// The least value, the three quartiles, and the greatest value.
fn quartiles(values: &[f64]) -> [f64; 5] {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    [0.0, 0.25, 0.5, 0.75, 1.0].map(|share| {
        // Each value stands at the middle of its share of the range.
        let position = (share * sorted.len() as f64 - 0.5).clamp(0.0, sorted.len() as f64 - 1.0);
        let [below, above] = [position.floor(), position.ceil()].map(|it| sorted[it as usize]);
        below + position.fract() * (above - below)
    })
}

impl Searches {
    pub fn add(&mut self, seconds: f64, edges: u64) {
        self.seconds.push(seconds);
        self.edges.push(edges as f64);
    }

    pub fn seconds(&self) -> f64 {
        self.seconds.iter().sum()
    }

    pub fn edges(&self) -> u64 {
        self.edges.iter().sum::<f64>() as u64
    }

    fn seconds_per_edge(&self) -> Vec<f64> {
        self.seconds.iter().zip(&self.edges).map(|(seconds, edges)| seconds / edges).collect()
    }

    /// The harmonic mean of the searches' rates, in traversed edges per second.
    pub fn harmonic_mean_teps(&self) -> f64 {
        mean_and_deviation(&self.seconds_per_edge())[0].recip()
    }

    /// A line for each field, whose names begin with `kind`.
    pub fn fields(&self, kind: &str) -> String {
        let inverses = self.seconds_per_edge();
        let ([inverse, deviation], others) =
            (mean_and_deviation(&inverses), (inverses.len() - 1).max(1));
        // Norris's standard error of a harmonic mean, as the specification asks.
        let harmonic = [inverse.recip(), deviation / (inverse * inverse * (others as f64).sqrt())];
        let rates = Vec::from_iter(inverses.iter().map(|it| it.recip()));
        let mut lines = String::new();
        for (quantity, values, means, [mean, deviation]) in [
            ("time", &self.seconds, mean_and_deviation(&self.seconds), ["mean", "stddev"]),
            ("nedge", &self.edges, mean_and_deviation(&self.edges), ["mean", "stddev"]),
            ("TEPS", &rates, harmonic, ["harmonic_mean", "harmonic_stddev"]),
        ] {
            let names = ["min", "firstquartile", "median", "thirdquartile", "max", mean, deviation];
            for (name, value) in names.into_iter().zip(quartiles(values).into_iter().chain(means)) {
                lines += &format!("{kind}_{name}_{quantity}: {value:e}\n");
            }
        }
        lines
    }
}

#[test]
fn rates_have_a_harmonic_mean() {
    let mut searches = Searches::default();
    [1.0, 2.0, 3.0, 10.0].into_iter().for_each(|seconds| searches.add(seconds, 8));
    let fields = searches.fields("bfs");
    for line in [
        "firstquartile_time: 1.5e0",
        "median_time: 2.5e0",
        "max_TEPS: 8e0",
        "harmonic_mean_TEPS: 2e0",
    ] {
        assert!(fields.contains(&format!("bfs_{line}\n")), "{line} in {fields}");
    }
}
