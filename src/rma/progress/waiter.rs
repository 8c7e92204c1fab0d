//! The waiting loop, for any thread of a PE.

use super::{PeState, Progress};
use crate::fabric::{ThreadIdler, Wait};

/// The calling thread's means to wait.
///
/// The PE's own thread drives the [`Progress`] engine. Any other thread cannot reach the engine, so
/// it serves the fabric and backs off by itself.
pub(crate) struct Waiter<'a> {
    pub pe_state: &'a PeState,
    /// `None` on any thread but the PE's own.
    pub engine: Option<&'a Progress>,
    /// For a thread without the engine: whether it has done any work since its last step.
    has_progressed: bool,
    /// For a thread without the engine: its back-off, made at the first pause.
    idler: Option<ThreadIdler>,
}

impl<'a> Waiter<'a> {
    #[inline]
    pub fn new(pe_state: &'a PeState, engine: Option<&'a Progress>) -> Self {
        Self { pe_state, engine, has_progressed: false, idler: None }
    }

    /// Notes that the thread has done some work, so that its next step does not pause.
    #[inline]
    pub fn note_progress(&mut self) {
        match self.engine {
            Some(engine) => engine.note_progress(),
            None => self.has_progressed = true,
        }
    }

    /// Calls `step` until `ready` gives a value. `step` must end with [`Waiter::step`].
    #[inline]
    pub fn wait_until<T>(
        &mut self,
        mut ready: impl FnMut() -> Option<T>,
        mut step: impl FnMut(&mut Self),
    ) -> T {
        self.engine.inspect(|engine| engine.report_fault());
        self.note_progress();
        loop {
            if let Some(value) = ready() {
                self.note_progress();
                return value;
            }
            step(self);
        }
    }

    /// Pauses if the thread has done no work since its last step, then polls the fabric and runs
    /// the progress hooks.
    #[inline]
    pub fn step(&mut self, wait: Wait) {
        if let Some(engine) = self.engine {
            return engine.step(wait);
        } else if let Some(callbacks) = self.pe_state.thread_callbacks.get() {
            (callbacks.run_hooks)();
        }
        self.step_without_hooks(wait);
    }

    /// A step for a thread that is in the middle of posting an operation. The hooks must not run
    /// then, because a hook posts operations too.
    pub fn step_without_hooks(&mut self, wait: Wait) {
        if let Some(engine) = self.engine {
            return engine.step_with(wait, &[]);
        } else if std::mem::take(&mut self.has_progressed) {
            return self.idler.iter_mut().for_each(ThreadIdler::note_progress);
        }
        let PeState { fabric, job, stall_report, .. } = self.pe_state;
        fabric.serve();
        self.idler.get_or_insert_default().idle(wait, job.rank, *stall_report);
    }
}
