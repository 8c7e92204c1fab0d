//! Assigns a PE's network resources to its contexts.

use std::sync::Arc;

use crate::Settings;
use crate::error::print_diagnostic;
use crate::rma::progress::PeState;

const DEFAULT_LIMIT: usize = 16;

/// What carries a [`Context`](crate::rma::Context)'s operations to other nodes: an endpoint and its
/// completion queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Resource {
    /// The resource's number on this PE. The default context uses resource 0.
    pub index: usize,
    /// The number of contexts that use the resource now. A context that is alone takes no lock.
    pub contexts: usize,
}

pub(in crate::rma) struct Pool {
    pe_state: Arc<PeState>,
    /// The number of contexts on each open resource.
    pub(super) users: Vec<usize>,
    /// The most resources besides resource 0.
    limit: usize,
    /// Why a resource could not be opened. That failure has lowered `limit`.
    failure: Option<String>,
    /// The number of contexts that teams have said they will make.
    reserved: usize,
    /// Whether to warn when contexts first have to share a resource.
    warns: bool,
    is_debugged: bool,
}

impl Pool {
    pub(super) fn new(pe_state: Arc<PeState>, settings: &Settings) -> Self {
        let asked = settings.context_resources.unwrap_or(DEFAULT_LIMIT);
        let limit = if pe_state.job.all_mapped { 0 } else { asked };
        // One node needs no resources, and a user who sets a limit of 0 has asked for sharing.
        let (warns, is_debugged) = (limit > 0, settings.debugs);
        let mut pool = Self {
            pe_state,
            users: vec![0],
            limit,
            failure: None,
            reserved: 0,
            warns,
            is_debugged,
        };
        while settings.opens_pool_at_start && pool.open() {}
        pool
    }

    /// Opens one more resource. Returns false at the limit, or if the fabric refuses.
    fn open(&mut self) -> bool {
        let (index, rank) = (self.users.len(), self.pe_state.job.rank);
        if index > self.limit {
            return false;
        } else if let Err(cause) = self.pe_state.fabric.open_resource(index) {
            (self.limit, self.failure) = (index - 1, Some(cause.to_string()));
            return false;
        } else if self.is_debugged {
            print_diagnostic("debug", format_args!("PE {rank} opened resource {index}"));
        }
        self.users.push(0);
        self.publish();
        true
    }

    /// Opens resources for this many more contexts, as far as the limit allows.
    pub fn reserve(&mut self, contexts: usize) {
        self.reserved = self.reserved.wrapping_add(contexts);
        while self.users.len() <= self.reserved.max(contexts) && self.open() {}
    }

    pub fn unreserve(&mut self, contexts: usize) {
        self.reserved = self.reserved.wrapping_sub(contexts);
    }

    /// Adds a context to the `wanted` resource; or with `None`, to the least used resource.
    pub(super) fn acquire(&mut self, wanted: Option<usize>) -> usize {
        let index = wanted.unwrap_or_else(|| self.least_used());
        self.set_users(index, self.users[index] + 1);
        index
    }

    pub(super) fn release(&mut self, index: usize) {
        self.set_users(index, self.users[index] - 1);
    }

    /// Opens a resource if none is idle. Resource 0 is chosen only if no other is open.
    fn least_used(&mut self) -> usize {
        if !self.users.contains(&0) && !self.open() && std::mem::take(&mut self.warns) {
            let (rank, limit) = (self.pe_state.job.rank, self.limit);
            let advice = self.failure.as_deref().unwrap_or("raise WINDROW_CONTEXT_RESOURCES");
            let what = "has more contexts than resources for them";
            let warning =
                format_args!("PE {rank} {what} ({limit}), so they share resources: {advice}");
            print_diagnostic("warning", warning);
        }
        (1..self.users.len()).min_by_key(|&index| self.users[index]).unwrap_or(0)
    }

    fn set_users(&mut self, index: usize, users: usize) {
        if index > 0 {
            self.pe_state.fabric.set_exclusive(index, users == 1);
        }
        self.users[index] = users;
        self.publish();
    }

    /// Updates the performance variables.
    fn publish(&self) {
        let (counts, users) = (self.pe_state.monitor.counts(), self.users.iter());
        counts.contexts.set(users.clone().sum::<usize>() as u64);
        if !self.pe_state.job.all_mapped {
            counts.resources.set(self.users.len() as u64);
            counts.sharing.set(users.max().map_or(0, |&most| most as u64));
        }
    }
}
