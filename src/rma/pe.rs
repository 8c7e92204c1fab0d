//! The handle that a PE's program is given.

use std::rc::Rc;

use bytemuck::Pod;

use super::{Call, Context, Scope, Symmetric, Team};
use crate::fabric::Fabric;
use crate::fabric::launch::Launcher;
use crate::{Error, ErrorKind, Result, Settings, Traffic};

/// One processing element of a job, with its default context.
///
/// [`run`](crate::run) and [`run_threads`](crate::run_threads) lend it to the program. It stays on
/// its thread, and all that is made from it borrows it.
pub struct Pe {
    world: Team,
}

impl Pe {
    pub(crate) fn new(fabric: Box<dyn Fabric>, settings: &Settings) -> Self {
        Self { world: Team::world(Rc::new(Context::new(fabric)), settings.clone()) }
    }

    /// Runs a program, and then waits for the other PEs to finish theirs.
    pub(crate) fn run<R>(
        &self,
        launcher: &dyn Launcher,
        program: impl FnOnce(&Pe) -> Result<R>,
    ) -> Result<R> {
        let result = program(self)?;
        let context = &self.world.context;
        context.report_fault();
        if context.drop_duties() {
            let message =
                "returned in the middle of a conveyor's session, or without dropping a queue";
            return Err(Error::new(ErrorKind::Misuse, message));
        }
        context.quiet();
        self.world.meet(&Call::plain("has returned"))?;
        context.quiet();
        context.fabric.finish(launcher).map(|()| result)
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

    /// What carries bytes between the PEs: `shm`, `ofi`, `shm+ofi` or `sim`.
    pub fn fabric(&self) -> &'static str {
        self.world.context.job.fabric
    }

    /// The provider of libfabric that the job uses, if it uses one.
    pub fn provider(&self) -> Option<&'static str> {
        self.world.context.job.provider
    }

    /// What this PE has sent to other nodes so far, if the fabric is `sim`.
    pub fn traffic(&self) -> Option<Traffic> {
        self.world.context.fabric.traffic()
    }

    /// Refuses a task that needs more than a PE's share of its machine's memory, before the system
    /// has to kill it. `task` starts the message.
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
    pub fn alloc<T: Pod>(&self, len: usize) -> Result<Symmetric<'_, T>> {
        Symmetric::new(&self.world, len)
    }

    /// Orders this PE's puts and atomics: at each target, those before take effect before those
    /// after.
    pub fn fence(&self) {
        self.world.context.fence();
    }

    /// Waits until all of this PE's puts and atomics have taken effect.
    pub fn quiet(&self) {
        self.world.context.quiet();
    }

    /// Runs `body`, which may start non-blocking puts and gets, and waits for all of them.
    ///
    /// ```
    /// windrow::run_threads(2, |pe| {
    ///     let ranks = pe.alloc::<usize>(1)?;
    ///     ranks.put(pe.rank(), 0, pe.rank());
    ///     pe.world().barrier()?;
    ///     let mut all = [9; 2];
    ///     pe.scope(|scope| {
    ///         for (from, into) in all.chunks_mut(1).enumerate() {
    ///             scope.get(&ranks, from, 0, into);
    ///         }
    ///     });
    ///     assert_eq!(all, [0, 1]);
    ///     Ok(())
    /// })?;
    /// # windrow::Result::Ok(())
    /// ```
    pub fn scope<'env, R>(&'env self, body: impl FnOnce(&Scope<'env>) -> R) -> R {
        Scope::run(&self.world.context, body)
    }
}

impl Drop for Pe {
    fn drop(&mut self) {
        self.world.context.drop_duties();
    }
}

impl Team {
    pub(crate) fn check_memory(&self, task: &str, bytes: u64) -> Result<()> {
        let share = self.context.job.memory_bytes;
        if bytes <= share as u64 {
            return Ok(());
        }
        let (needed, share) = (crate::error::size(bytes as usize), crate::error::size(share));
        let message = format!("{task} needs {needed} on each PE, whose share of memory is {share}");
        Err(Error::new(ErrorKind::Input, message))
    }
}
