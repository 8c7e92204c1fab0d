//! Deals out a PE's resources to its contexts.

use std::sync::Arc;

use crate::Settings;
use crate::error::print_diagnostic;
use crate::fabric::{Fabric, Job};
use crate::tools::Monitor;

const DEFAULT_LIMIT: usize = 16;

/// What carries a [`Context`](super::Context)'s operations to other nodes: an endpoint and its
/// completion queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Resource {
    /// Its number on this PE. That of the default context is 0.
    pub index: usize,
    /// The contexts that use it now. One that has it alone takes no lock.
    pub contexts: usize,
}

pub(super) struct Pool {
    gateway: Arc<dyn Fabric>,
    rank: usize,
    /// Whether the job has a network.
    is_needed: bool,
    monitor: Monitor,
    /// The contexts on each resource that is open.
    loads: Vec<usize>,
    /// The most resources besides the first.
    limit: usize,
    /// Why one could not be opened, which lowered the limit.
    failure: Option<String>,
    /// The contexts that teams have said they will make.
    reserved: usize,
    is_reported: bool,
    is_debugged: bool,
}

impl Pool {
    pub fn new(gateway: Arc<dyn Fabric>, job: &Job, settings: &Settings, monitor: Monitor) -> Self {
        let mut pool = Self {
            gateway,
            rank: job.rank,
            is_needed: !job.all_mapped,
            monitor,
            loads: vec![1],
            limit: if job.all_mapped {
                0
            } else {
                settings.context_resources.unwrap_or(DEFAULT_LIMIT)
            },
            failure: None,
            reserved: 0,
            // Within one node there is nothing to fall back from, and a limit of 0 asks to share.
            is_reported: job.all_mapped || settings.context_resources == Some(0),
            is_debugged: settings.debugs,
        };
        pool.publish();
        while settings.opens_pool_at_start && pool.open() {}
        pool
    }

    /// Opens one more resource, unless the limit is reached.
    fn open(&mut self) -> bool {
        let index = self.loads.len();
        if index > self.limit {
            return false;
        } else if let Err(cause) = self.gateway.open_resource(index) {
            (self.limit, self.failure) = (index - 1, Some(cause.to_string()));
            return false;
        } else if self.is_debugged {
            print_diagnostic("debug", format_args!("PE {} opened resource {index}", self.rank));
        }
        self.loads.push(0);
        self.publish();
        true
    }

    /// Opens resources for so many more contexts, as far as the limit allows.
    pub fn reserve(&mut self, contexts: usize) {
        self.reserved = self.reserved.wrapping_add(contexts);
        while self.loads.len() <= self.reserved.max(contexts) && self.open() {}
    }

    pub fn unreserve(&mut self, contexts: usize) {
        self.reserved = self.reserved.wrapping_sub(contexts);
    }

    /// Gives a new context an idle resource, or else one of those that are least used.
    pub fn take(&mut self) -> usize {
        if !self.loads.contains(&0)
            && !self.open()
            && !std::mem::replace(&mut self.is_reported, true)
        {
            let Self { rank, limit, .. } = *self;
            let advice = self.failure.as_deref().unwrap_or("raise WINDROW_CONTEXT_RESOURCES");
            let what = "has more contexts than resources for them";
            print_diagnostic(
                "warning",
                format_args!("PE {rank} {what} ({limit}), so they share: {advice}"),
            );
        }
        let index = (1..self.loads.len()).min_by_key(|&index| self.loads[index]).unwrap_or(0);
        self.join(index)
    }

    /// Adds a context to this resource.
    pub fn join(&mut self, index: usize) -> usize {
        self.set_load(index, self.loads[index] + 1);
        index
    }

    pub fn leave(&mut self, index: usize) {
        self.set_load(index, self.loads[index] - 1);
    }

    fn set_load(&mut self, index: usize, load: usize) {
        if index > 0 {
            self.gateway.set_exclusive(index, load == 1);
        }
        self.loads[index] = load;
        self.publish();
    }

    fn publish(&self) {
        let (counts, loads) = (self.monitor.counts(), self.loads.iter().map(|&load| load as u64));
        counts.contexts.set(loads.clone().sum());
        if self.is_needed {
            counts.resources.set(self.loads.len() as u64);
            counts.sharing.set(loads.max().unwrap_or(0));
        }
    }

    pub fn describe(&self, index: usize) -> Resource {
        Resource { index, contexts: self.loads[index] }
    }
}
