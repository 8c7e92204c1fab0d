//! All that a check has learned. The fields are those of the JSON.

use std::collections::BTreeMap;

use serde::Serialize;
use windrow::{Pe, Settings};

use super::nodes::Path;
use super::setup::{PeSetup, memory_share};
use super::speed::Speed;
use crate::harness::FORMAT;

/// A field that the check has not got to is `None` or empty.
#[derive(Clone, Default, Serialize)]
pub struct Report {
    format: u32,
    pub version: &'static str,
    /// Whether the check has ended without a fault.
    pub ok: bool,
    pub pes: Option<usize>,
    pub nodes: Option<usize>,
    pub fabric: Option<&'static str>,
    pub provider: Option<&'static str>,
    pub memory_share_bytes: Option<u64>,
    pub memory_limit: Option<String>,
    pub settings: BTreeMap<String, String>,
    /// What libfabric offers on PE 0's machine, as text; or why libfabric cannot be loaded.
    pub offers: Option<String>,
    /// By rank. Until the PEs have exchanged their setups, this has only PE 0's.
    pub ranks: Vec<PeSetup>,
    pub trials: Vec<Trial>,
    pub speeds: Vec<Speed>,
    pub barrier_seconds: Option<f64>,
    /// `None` until the check ends.
    pub findings: Option<Vec<Finding>>,
}

/// One kind of operation, as all PEs have tried it.
#[derive(Clone, Serialize)]
pub struct Trial {
    pub name: String,
    /// `None` if the trial involves the whole job.
    pub path: Option<Path>,
    pub status: Status,
    /// The PEs that saw wrong values.
    pub wrong_on: Vec<usize>,
    /// Why the trial was skipped.
    pub refusal: Option<String>,
    pub items_per_second: Option<f64>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Ok,
    Wrong,
    Skipped,
}

#[derive(Clone, Serialize)]
pub struct Finding {
    pub level: Level,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    /// Programs will fail or give wrong answers.
    Fault,
    /// Programs will be slow, or may meet a limit.
    Warning,
    Note,
}

impl Report {
    pub fn new(settings: BTreeMap<String, String>) -> Self {
        let (version, ranks) = (env!("CARGO_PKG_VERSION"), vec![PeSetup::of_process()]);
        Self { format: FORMAT, version, settings, ranks, ..Self::default() }
    }

    pub fn describe(&mut self, pe: &Pe, nodes: usize, ranks: Vec<PeSetup>, settings: &Settings) {
        let (share, limit) = memory_share(pe);
        (self.pes, self.nodes, self.ranks) = (Some(pe.size()), Some(nodes), ranks);
        (self.fabric, self.provider) = (Some(pe.fabric()), pe.provider());
        (self.memory_share_bytes, self.memory_limit) = (Some(share), Some(limit));
        self.offers = Some(crate::info::network(settings));
    }

    /// Adds the timings, or a skipped trial that says why there are none.
    pub fn add_speeds(&mut self, speeds: Result<(Vec<Speed>, f64), String>) {
        match speeds {
            Ok((speeds, barrier)) => (self.speeds, self.barrier_seconds) = (speeds, Some(barrier)),
            Err(refusal) => self.trials.push(Trial {
                status: Status::Skipped,
                refusal: Some(refusal),
                ..Trial::new("timings", None)
            }),
        }
    }

    pub fn conclude(&mut self, findings: Vec<Finding>) {
        self.ok = findings.iter().all(|finding| finding.level != Level::Fault);
        self.findings = Some(findings);
    }
}

impl Trial {
    pub fn new(name: &str, path: Option<Path>) -> Self {
        let (name, status) = (name.into(), Status::Ok);
        Self { name, path, status, wrong_on: Vec::new(), refusal: None, items_per_second: None }
    }

    /// Such as "puts between nodes".
    pub fn title(&self) -> String {
        self.path.map_or(self.name.clone(), |path| format!("{} {}", self.name, path.words()))
    }
}
