//! The JSON fields of a result.

use indexmap::IndexMap;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use windrow::graph::InputSummary;

use super::Mode;
use crate::json::object;

/// The fields that only a sweep's jobs print, after the others.
const OF_SWEEPS: [&str; 5] = ["runs", "buffer_bytes", "traffic", "nodes", "host"];

/// What a kernel prints for one mode. A point that failed has `None` for each measurement. You may
/// add a field, with a default for older files, but never change one.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Figures {
    pub format: u32,
    pub kernel: String,
    pub mode: Option<Mode>,
    pub pes: u64,
    pub fabric: String,
    pub provider: Option<String>,
    pub hops: Option<u64>,
    pub items: Option<u64>,
    pub reduced: bool,
    pub item_bytes: Option<u64>,
    pub buffer_bytes: Option<u64>,
    pub links: Option<u64>,
    pub memory_bytes: Option<u64>,
    pub buffers: Option<u64>,
    pub fill: Option<f64>,
    pub sent_bytes: Option<u64>,
    pub network_messages: Option<u64>,
    pub network_bytes: Option<u64>,
    pub seconds: Option<f64>,
    /// Only for a kernel that builds something after loading.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub setup_seconds: Option<f64>,
    pub items_per_second: Option<f64>,
    pub verified: bool,
    pub result: IndexMap<String, Value>,
    /// Only for an input from files.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<InputSummary>,
    /// The seconds of each timed run.
    pub runs: Vec<f64>,
    /// The bytes of buffers in one run, with a row for each group of PEs that sends.
    pub traffic: Option<Vec<Vec<u64>>>,
    pub nodes: Option<u64>,
    /// PE 0's host name.
    pub host: Option<String>,
}

impl Figures {
    /// The line of JSON that a kernel prints: the fields in the order of their declarations, except
    /// that [`OF_SWEEPS`] come last, and only in a sweep. Unless the answer `is_checked`, `verified` is null.
    pub fn printed(&self, is_in_sweep: bool, is_checked: bool) -> String {
        let declared: IndexMap<String, IgnoredAny> = serde_json::to_vec(self)
            .and_then(|text| serde_json::from_slice(&text))
            .expect("a struct is written as an object");
        let usual = declared.keys().map(String::as_str).filter(|name| !OF_SWEEPS.contains(name));
        let names = usual.chain(OF_SWEEPS.into_iter().filter(|_| is_in_sweep));
        let values = json!(self);
        object(names.map(|name| match name {
            "result" => (name, self.result_json()),
            "verified" if !is_checked => (name, "null".into()),
            _ => (name, values[name].to_string()),
        }))
    }

    /// The field `result`, with its keys in the kernel's order.
    pub fn result_json(&self) -> String {
        serde_json::to_string(&self.result).expect("its keys are text")
    }
}
