//! The part of a fabric that any thread of a PE may use.
#![allow(unsafe_code)]

use std::fs::File;
use std::ptr::NonNull;

use super::{Completions, Operation, Region, TryAgain};
use crate::{Error, Result};

/// A *resource* carries operations to other nodes. Number 0 is the default context's, and is open.
pub(crate) trait Gateway: Send + Sync {
    /// As [`Fabric::map`](super::Fabric::map).
    fn map(&self, pe: usize, region: Region) -> Option<NonNull<u8>>;

    /// # Safety
    ///
    /// As for [`Fabric::apply`](super::Fabric::apply).
    unsafe fn apply(&self, operation: &Operation);

    /// The file that holds this PE's heap, and where that starts in it.
    fn heap_file(&self) -> (&File, usize);

    /// How many messages from other nodes this PE's processor has acted on.
    fn served(&self) -> u64 {
        0
    }

    /// Opens a resource, which stays so until the job ends.
    fn open(&self, _resource: usize) -> Result<()> {
        Ok(())
    }

    /// Says whether a resource other than 0 has a sole user, which then takes no lock.
    fn set_sole(&self, _resource: usize, _is_sole: bool) {}

    /// # Safety
    ///
    /// As for [`Fabric::post`](super::Fabric::post) and [`Gateway::poll`].
    unsafe fn post(
        &self,
        resource: usize,
        operation: &Operation,
        completions: &Completions,
    ) -> std::result::Result<(), TryAgain>;

    /// Moves a resource's operations along, and says whether any moved.
    ///
    /// # Safety
    ///
    /// While the resource is said to have a sole user, no two posts or polls of it overlap.
    unsafe fn poll(&self, _resource: usize) -> bool {
        false
    }

    /// Serves the PE's peers, unless another thread is at that. Ends this one if the job has failed.
    fn serve(&self);

    /// As [`Fabric::abort`](super::Fabric::abort).
    fn abort(&self, error: Error) -> !;
}
