//! The trait that every transport implements. The parent module states what a transport may do.
#![allow(unsafe_code)]

use std::fs::File;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Release;
use std::time::Duration;

use super::launch::Launcher;
use super::node::Node;
use super::wait::Idler;
use super::{Completions, Job, Operation, Region, Wait};
use crate::{Error, Result};

/// The source of a write to the heap of up to this many bytes is copied while the write is posted,
/// so the caller may reuse the source at once.
pub(crate) const INJECT_BYTES: usize = 8 << 10;

/// The fabric has no room for the operation now; poll, and post it again.
#[derive(Debug)]
pub(crate) struct TryAgain;

/// What a PE has sent to other nodes over the [simulated network](crate::Pe::traffic).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SimulatedTraffic {
    /// The number of puts, gets, atomics and batches. This counts the program's operations, and
    /// also those that carry conveyors' buffers, credits and collectives.
    pub messages: u64,
    /// The bytes of data that these messages have moved, in either direction.
    pub bytes: u64,
}

/// How a PE reaches other nodes through libfabric; see [`Pe::network`](crate::Pe::network).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NetworkInfo {
    /// libfabric's provider, such as `verbs;ofi_rxm`. It is the same on every PE.
    pub provider: String,
    /// This PE's card or interface, such as `mlx5_0` or `eth0`: the name of libfabric's domain.
    pub interface: String,
    /// The active RDMA cards of this PE's machine, if the provider uses sockets and so none of them.
    pub idle_cards: Vec<String>,
    /// Whether a write can carry a conveyor's flag, as this PE found at start-up. If not, each buffer
    /// that this PE sends or receives costs a write, a message and an answer.
    ///
    /// The tests share this field. It is not part of the API.
    #[doc(hidden)]
    pub writes_carry_data: bool,
}

/// One PE's transport to its peers.
///
/// Any thread of the PE may call any method, except that only the PE's own thread has an [`Idler`].
/// The default methods are the shared-memory transport, on which the other transports build.
///
/// A *resource* is a network endpoint that carries operations to other nodes. Resource 0 is always
/// open; it belongs to the default context, and also serves the PE's peers.
pub(crate) trait Fabric: Send + Sync {
    /// The PE's view of its node's shared memory.
    fn node(&self) -> &Node;

    fn job(&self) -> Job {
        self.node().job
    }

    /// The address of a PE's region in this process, if loads and stores reach that PE. The address
    /// is valid as long as the fabric lives. A PE always maps itself, and if A maps B then B maps A.
    fn map(&self, pe: usize, region: Region) -> Option<NonNull<u8>> {
        let node = self.node();
        Some(node.partition_of(pe).filter(|_| node.mapped.contains(&pe))?.base(region))
    }

    /// Carries out an operation at once, on a PE that this PE maps.
    ///
    /// # Safety
    ///
    /// The operation is [valid](Operation#validity) during the call.
    unsafe fn apply(&self, operation: &Operation) {
        let target = self.node().partition_of(operation.pe).expect("other PEs are the network's");
        // SAFETY: the caller keeps the operation valid during the call.
        unsafe { operation.apply(target) }
    }

    /// Starts an operation on a PE that this PE does not map. The operation counts as in flight in
    /// `completions` until it has taken effect.
    ///
    /// # Safety
    ///
    /// - The operation names a PE of the job, and stays [valid](Operation#validity) until it
    ///   completes or [`Fabric::abort`] is called; but see [`INJECT_BYTES`].
    /// - While the resource is [exclusive](Fabric::set_exclusive), no other call of `post` or
    ///   `poll_resource` for it overlaps this call.
    unsafe fn post(
        &self,
        _resource: usize,
        _operation: &Operation,
        _completions: &Completions,
    ) -> std::result::Result<(), TryAgain> {
        unreachable!("every PE is mapped")
    }

    /// Makes progress on a resource's operations, and says whether there was any.
    ///
    /// # Safety
    ///
    /// While the resource is [exclusive](Fabric::set_exclusive), no other call of `post` or
    /// `poll_resource` for it overlaps this call.
    unsafe fn poll_resource(&self, _resource: usize) -> bool {
        false
    }

    /// Serves requests from the PE's peers, unless another thread is doing so. If the job has
    /// failed, ends the calling thread instead. For threads other than the PE's own.
    fn serve(&self) {
        self.abort_if_failed();
    }

    /// The failure that has ended the job, unless failures end the process.
    fn failure(&self) -> Option<Error> {
        self.node().abort_handle.failure()
    }

    /// Ends the calling thread if the job has a [failure](Fabric::failure).
    fn abort_if_failed(&self) {
        if let Some(error) = self.failure() {
            self.abort(error);
        }
    }

    /// Opens a resource, which stays open until the job ends. Resources are opened in order.
    fn open_resource(&self, _resource: usize) -> Result<()> {
        Ok(())
    }

    /// Says whether only one context uses a resource other than 0. That context then takes no lock.
    fn set_exclusive(&self, _resource: usize, _is_exclusive: bool) {}

    /// The file that holds this PE's heap, and the heap's offset in the file.
    fn heap_file(&self) -> (&File, usize) {
        self.node().partition().file(Region::Heap)
    }

    /// The provider and the card, if the fabric uses libfabric.
    fn network(&self) -> Option<NetworkInfo> {
        None
    }

    /// How many messages from other nodes this PE's processor has acted on.
    fn served(&self) -> u64 {
        0
    }

    /// The [flagged writes](Operation::is_flagged_write) that this PE has counted as complete with no
    /// word from their targets, less such writes that have landed here. The count wraps. If all PEs
    /// are quiet and their counts sum to zero, every operation has taken effect.
    fn unacked_writes(&self) -> u64 {
        0
    }

    /// A count that changes after each signal to this PE.
    fn doorbell(&self) -> u32 {
        self.node().partition().control().doorbell.read()
    }

    /// The time since this PE joined the job.
    fn now(&self) -> Duration {
        self.node().joined.elapsed()
    }

    /// What this PE has sent, if the fabric counts that.
    fn traffic(&self) -> Option<SimulatedTraffic> {
        None
    }

    /// Zeroes part of this PE's region, and gives the pages back to the system if it can.
    ///
    /// # Safety
    ///
    /// The range is inside the region, and no PE is using it.
    unsafe fn release(&self, region: Region, bytes: Range<usize>) {
        use rustix::fs::{FallocateFlags, fallocate};
        let (node, hole) = (self.node(), FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE);
        let (file, start) = node.partition().file(region);
        if node.is_pinned
            || bytes.len() < rustix::param::page_size()
            || fallocate(file, hole, (start + bytes.start) as u64, bytes.len() as u64).is_err()
        {
            // SAFETY: the caller says that the range lies in the region, and that no PE uses it.
            unsafe { node.partition().base(region).add(bytes.start).write_bytes(0, bytes.len()) };
        }
    }

    /// Backs part of this PE's heap with huge pages, if it can. The contents stay as they are.
    fn prefer_huge_pages(&self, bytes: Range<usize>) {
        if !self.node().is_pinned {
            self.node().partition().prefer_huge_pages(Region::Heap, bytes);
        }
    }

    /// Collective: closes the network, once every PE has finished its program and is quiet.
    fn finish(&self, _launcher: &dyn Launcher) -> Result<()> {
        self.node().partition().control().finished.store(1, Release);
        Ok(())
    }

    /// Ends the whole job. If several PEs or threads fail, one error is reported. Returns unless
    /// failures end the process.
    fn fail(&self, error: Error) {
        self.node().abort_handle.fail(error.on(self.job().rank));
    }

    /// As [`Fabric::fail`], and then unwinds the calling thread.
    fn abort(&self, error: Error) -> ! {
        self.fail(error.clone());
        self.node().abort_handle.abort(error.on(self.job().rank))
    }

    /// The state with which the PE's own thread calls `poll`, `idle` and `note_progress`. Make only
    /// one for each PE.
    fn idler(&self) -> Idler {
        let Node { job, pes_per_core, stall_report, .. } = *self.node();
        Idler::new(job.rank, pes_per_core, stall_report)
    }

    /// Makes progress on resource 0 and serves peers. Says whether any operation has completed or
    /// been served since the last poll. If the job has failed, ends the PE instead.
    fn poll(&self, _idler: &mut Idler) -> bool {
        self.abort_if_failed();
        false
    }

    /// Lets others run after a poll that found no work. May sleep, briefly, if the doorbell still
    /// reads `seen`.
    fn idle(&self, idler: &mut Idler, wait: Wait<'_>, seen: u32) {
        let (node, own) = (self.node(), self.node().partition());
        idler.pause(&own.control().stall, wait, |idler, time, stall| {
            if stall.is_some()
                && node.job.rank == 0
                && let Some(deadlock) = idler.detector.find_deadlock(node.segment.controls())
            {
                self.abort(deadlock);
            }
            own.control().sleep(seen, time);
        });
    }

    /// Notes that this PE has made progress since it last idled, which restarts its back-off.
    fn note_progress(&self, idler: &mut Idler) {
        idler.note_progress(&self.node().partition().control().stall);
    }
}

/// The fabric of a job whose PEs all map each other.
impl Fabric for Node {
    fn node(&self) -> &Node {
        self
    }
}
