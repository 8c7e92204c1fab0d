//! The handle that a PE's program is given.

use std::cell::OnceCell;
use std::io::Write;
use std::rc::Rc;
use std::sync::Arc;

use bytemuck::Pod;

use crate::fabric::launch::Launcher;
use crate::fabric::{Fabric, Job};
use crate::rma::context::RawContext;
use crate::rma::query::Control;
use crate::rma::{Call, Locks, Runtime, Scope, Symmetric, Team};
use crate::tools::Finish;
use crate::{Error, ErrorKind, NetworkInfo, Result, Settings, SimulatedTraffic};

/// One processing element of a job, with its default context.
///
/// [`run`](crate::run) and [`run_threads`](crate::run_threads) lend the `Pe` to the program. A `Pe`
/// stays on its thread, and arrays, teams, conveyors and queues borrow it.
pub struct Pe {
    world: Team,
    shared: OnceCell<Team>,
    /// Made by the first query.
    pub(super) control: OnceCell<Rc<Control>>,
}

impl Pe {
    pub(crate) fn new(fabric: Arc<dyn Fabric>, settings: &Settings) -> Result<Self> {
        let runtime = Rc::new(Runtime::new(fabric, settings)?);
        let Job { rank, pes, fabric, provider, heap_bytes, arena_bytes, .. } = runtime.job;
        let [heap, arena] = [heap_bytes, arena_bytes].map(crate::error::size);
        let network = format_args!("fabric {fabric}, provider {}", provider.unwrap_or("none"));
        let summary = format_args!("PE {rank} of {pes}: {network}, heap {heap}, arena {arena}");
        settings.announce(rank, summary);
        let world = Team::world(runtime, settings.clone());
        Ok(Self { world, shared: OnceCell::new(), control: OnceCell::new() })
    }

    /// Runs a program, and then waits for the other PEs to finish theirs.
    pub(crate) fn run<R>(
        &self,
        launcher: &dyn Launcher,
        program: impl FnOnce(&Pe) -> Result<R>,
    ) -> Result<R> {
        self.start_tools()?;
        let result = program(self)?;
        self.finish(launcher).map(|()| result)
    }

    /// Collective: ends the PE's part in its job.
    pub(crate) fn finish(&self, launcher: &dyn Launcher) -> Result<()> {
        self.await_end()?;
        self.leave(launcher)
    }

    /// Collective: waits until every PE's program has ended.
    pub(crate) fn await_end(&self) -> Result<()> {
        let runtime = &self.world.runtime;
        runtime.progress.report_fault();
        if runtime.progress.unregister_all() {
            let message = "ended in the middle of a conveyor's session, or with a queue not dropped or destroyed";
            return Err(Error::new(ErrorKind::Misuse, message));
        }
        runtime.context().complete_all_contexts();
        self.world.sync_on(&Call::plain("has returned"))
    }

    /// Collective, after [`Pe::await_end`]: finishes the tools, and leaves the fabric.
    pub(crate) fn leave(&self, launcher: &dyn Launcher) -> Result<()> {
        let runtime = &self.world.runtime;
        self.tools()
            .finish(&Finish { gather: &|own, take| self.world.gather_records(own, take) })?;
        runtime.context().complete_all();
        runtime.progress.record_fault("used a team after its job was over");
        runtime.pe_state.fabric.finish(launcher)
    }

    /// This PE's number, from 0.
    #[inline]
    pub fn rank(&self) -> usize {
        self.world.rank()
    }

    /// The number of PEs in the job.
    #[inline]
    pub fn size(&self) -> usize {
        self.world.size()
    }

    /// The team of all PEs.
    pub fn world(&self) -> &Team {
        &self.world
    }

    /// The team of the PEs on this node, whose memory this PE's loads and stores reach.
    pub fn shared(&self) -> &Team {
        self.shared.get_or_init(|| self.world.shared())
    }

    /// What carries bytes between the PEs: `shm`, `ofi`, `shm+ofi` or `sim`.
    pub fn fabric(&self) -> &'static str {
        self.world.runtime.job.fabric
    }

    /// The provider of libfabric that the job uses, if it uses one.
    pub fn provider(&self) -> Option<&'static str> {
        self.world.runtime.job.provider
    }

    /// This PE's provider and card, and any idle RDMA cards, if the job uses libfabric.
    ///
    /// ```
    /// windrow::run(|pe| {
    ///     if let Some(network) = pe.network() {
    ///         println!("PE {} uses {} on {}", pe.rank(), network.provider, network.interface);
    ///     }
    ///     Ok(())
    /// })?;
    /// # windrow::Result::Ok(())
    /// ```
    pub fn network(&self) -> Option<NetworkInfo> {
        self.world.runtime.pe_state.fabric.network()
    }

    /// What this PE has sent to other nodes so far, if the fabric is `sim`.
    pub fn traffic(&self) -> Option<SimulatedTraffic> {
        self.world.runtime.pe_state.fabric.traffic()
    }

    /// Returns an error if `bytes` is more than a PE's share of memory. Call this before a large task,
    /// so that the system does not have to kill the job. Count private and symmetric memory together.
    /// `task` names the task in the error's message.
    ///
    /// ```
    /// let refusal = windrow::run(|pe| pe.check_memory("this table", u64::MAX)).unwrap_err();
    /// assert!(refusal.to_string().contains("this table needs"));
    /// ```
    pub fn check_memory(&self, task: &str, bytes: u64) -> Result<()> {
        self.world.check_memory(task, bytes)
    }

    /// Collective: makes an array of `len` zeroed elements on every PE.
    ///
    /// If the heap has no room, every PE gets an error of kind [`ErrorKind::Memory`] and can go on.
    #[track_caller]
    pub fn alloc<T: Pod>(&self, len: usize) -> Result<Symmetric<'_, T>> {
        Symmetric::new(&self.world, len, 1)
    }

    /// As [`Pe::alloc`], at a multiple of `align`, which is a power of two up to 2 MiB.
    #[track_caller]
    pub fn alloc_aligned<T: Pod>(&self, len: usize, align: usize) -> Result<Symmetric<'_, T>> {
        Symmetric::new(&self.world, len, align)
    }

    /// Collective: makes `count` locks.
    #[track_caller]
    pub fn alloc_locks(&self, count: usize) -> Result<Locks<'_>> {
        Locks::new(&self.world, count)
    }

    /// The default context.
    #[inline]
    pub(in crate::rma) fn context(&self) -> RawContext<'_> {
        self.world.runtime.context()
    }

    /// Orders the default context's puts and atomics. At each target, the operations before the fence
    /// take effect before the operations after the fence.
    #[inline]
    pub fn fence(&self) {
        self.context().fence();
    }

    /// Waits until all of the default context's puts and atomics have taken effect.
    #[inline]
    pub fn quiet(&self) {
        self.context().quiet();
    }

    /// As [`Pe::quiet`], for the operations on these PEs alone.
    #[track_caller]
    pub fn quiet_pes(&self, pes: &[usize]) {
        self.context().quiet_pes(pes);
    }

    /// Starts batching: the default context holds back small puts, gets and atomics for other nodes,
    /// and sends the operations for each PE together. A batch is sent when it is full, when the
    /// context quiets, or when a thread that may use the context waits or tests. A fence between
    /// batched operations costs nothing.
    ///
    /// ```
    /// windrow::run_threads(2, |pe| {
    ///     let counts = pe.alloc::<u64>(10)?;
    ///     pe.start_batch();
    ///     (0..1000).for_each(|step| counts.add(step % 2, step % 10, 1));
    ///     pe.stop_batch();
    ///     pe.world().barrier()?;
    ///     assert_eq!(counts.get(1, 3), 200);
    ///     Ok(())
    /// })?;
    /// # windrow::Result::Ok(())
    /// ```
    pub fn start_batch(&self) {
        self.context().set_batching(true);
    }

    /// Sends the open batches, and stops batching. To wait until the operations have taken effect,
    /// call [`Pe::quiet`].
    pub fn stop_batch(&self) {
        self.context().set_batching(false);
    }

    /// Ends every PE, and the job with this status. The call is not collective, and prints nothing.
    ///
    /// A job of [threads](crate::run_threads), or a [`Job`](crate::Job), returns an error with that
    /// [`exit_status`](Error::exit_status) instead.
    pub fn global_exit(&self, status: u8) -> ! {
        // The job is ending, so a failure to flush cannot be reported.
        let _ = std::io::stdout().flush();
        if self.world.settings.borrow().owns_process {
            std::process::exit(status.into());
        }
        self.world.runtime.abort(Error::exit(status))
    }

    /// Runs `body`, which may start non-blocking operations, and waits for all those operations.
    ///
    /// ```
    /// windrow::run_threads(2, |pe| {
    ///     let ranks = pe.alloc::<usize>(1)?;
    ///     ranks.put(pe.rank(), 0, pe.rank());
    ///     pe.world().barrier()?;
    ///     let mut all = [9; 2];
    ///     pe.scope(|scope| {
    ///         for (from, into) in all.chunks_mut(1).enumerate() {
    ///             scope.get_slice(&ranks, from, 0, into);
    ///         }
    ///     });
    ///     assert_eq!(all, [0, 1]);
    ///     Ok(())
    /// })?;
    /// # windrow::Result::Ok(())
    /// ```
    #[inline]
    pub fn scope<'env, R>(&'env self, body: impl FnOnce(&Scope<'env>) -> R) -> R {
        Scope::run(self.context(), body)
    }
}

impl Drop for Pe {
    fn drop(&mut self) {
        // Hooks, and a query that the job's failure has cut short, keep the runtime alive.
        self.world.runtime.progress.end_query(true);
    }
}

impl Team {
    pub(crate) fn check_memory(&self, task: &str, bytes: u64) -> Result<()> {
        let share = self.runtime.job.memory.share.bytes;
        if bytes <= share as u64 {
            return Ok(());
        }
        let (needed, share) = (crate::error::size(bytes as usize), crate::error::size(share));
        let limit = self.runtime.job.memory.share.limit;
        let message = format!(
            "{task} needs {needed} on each PE, whose share of memory is {share}, under {limit}"
        );
        Err(Error::new(ErrorKind::Input, message))
    }
}

opaque_debug!(Pe, |this| rank: this.rank(), size: this.size(), fabric: this.fabric());
