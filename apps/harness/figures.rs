//! The JSON fields of a result.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::Mode;

/// The fields that only a sweep's jobs print, after the others.
const OF_SWEEPS: [&str; 5] = ["runs", "buffer_bytes", "traffic", "nodes", "host"];

/// What a kernel prints for one mode. A point that gave nothing has `None` for what it would have
/// measured. Fields may be added, as those that are missing have defaults; none may change.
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
    pub items_per_second: Option<f64>,
    pub verified: bool,
    pub result: Map<String, Value>,
    /// The seconds of each timed run.
    pub runs: Vec<f64>,
    /// The bytes of buffers in one run, with a row for each group of PEs that sends.
    pub traffic: Option<Vec<Vec<u64>>>,
    pub nodes: Option<u64>,
    /// That of PE 0.
    pub host: Option<String>,
}

impl Figures {
    /// As a kernel prints them.
    pub fn printed(&self, is_in_sweep: bool) -> Value {
        let Value::Object(mut fields) = json!(self) else { unreachable!("it is a struct") };
        let last = OF_SWEEPS.map(|name| fields.shift_remove_entry(name));
        fields.extend(last.into_iter().flatten().filter(|_| is_in_sweep));
        fields.into()
    }
}
