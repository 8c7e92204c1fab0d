//! The performance variables of a conveyor, or of all those of a queue.

use std::sync::Arc;

use crate::rma::Team;
use crate::tools::{Monitor, Object, QueueCounts};

#[derive(Clone)]
pub(crate) struct PerfCounters {
    pub hops: Arc<QueueCounts>,
    pub monitor: Monitor,
}

impl PerfCounters {
    pub fn new(team: &Team) -> Self {
        let hops = Arc::<QueueCounts>::default();
        Self { monitor: team.runtime.pe_state.monitor.register(Object::Queue(hops.clone())), hops }
    }
}
