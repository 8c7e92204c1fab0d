//! The performance variables of a conveyor, or of all the conveyors of a queue together.

use std::sync::Arc;

use crate::rma::Team;
use crate::tools::{Monitor, Object, QueueCounts};

#[derive(Clone)]
pub(crate) struct PerfCounters {
    /// The counts of each hop.
    pub hops: Arc<QueueCounts>,
    /// Publishes `hops` to tools.
    pub monitor: Monitor,
}

impl PerfCounters {
    pub fn new(team: &Team) -> Self {
        let hops = Arc::<QueueCounts>::default();
        Self { monitor: team.runtime.pe_state.monitor.register(Object::Queue(hops.clone())), hops }
    }
}
