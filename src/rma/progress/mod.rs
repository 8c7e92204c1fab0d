//! The progress engine: keeps communication moving whenever a PE waits.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use crate::fabric::{Fabric, Idler};

/// Work that peers depend on, and that goes on whenever this PE waits. A hook runs no user code.
pub(crate) trait ProgressHook {
    fn make_progress(&self);
}

pub(crate) struct Progress {
    pub(in crate::rma) fabric: Arc<dyn Fabric>,
    pub(in crate::rma) idler: RefCell<Idler>,
    pub(in crate::rma) duties: RefCell<Vec<Rc<dyn ProgressHook>>>,
    pub(in crate::rma) stirred: Cell<bool>,
    pub(in crate::rma) fault: OnceCell<String>,
}

impl Progress {
    pub(in crate::rma) fn new(fabric: Arc<dyn Fabric>) -> Self {
        Self {
            idler: RefCell::new(fabric.idler()),
            fabric,
            duties: RefCell::default(),
            stirred: Cell::new(true),
            fault: OnceCell::new(),
        }
    }

    pub(in crate::rma) fn poll_fabric(&self) {
        if self.fabric.poll(&mut self.idler.borrow_mut()) {
            self.note_progress();
        }
    }

    /// Notes that this PE has done some work, so that its next poll does not pause.
    pub fn note_progress(&self) {
        self.stirred.set(true);
    }

    /// A count that changes after each signal to this PE.
    pub fn doorbell(&self) -> u32 {
        self.fabric.doorbell()
    }

    pub fn now(&self) -> Duration {
        self.fabric.now()
    }

    pub fn register(&self, hook: Rc<dyn ProgressHook>) {
        self.duties.borrow_mut().push(hook);
    }

    pub fn unregister(&self, hook: &dyn ProgressHook) {
        self.duties.borrow_mut().retain(|other| !std::ptr::addr_eq(Rc::as_ptr(other), hook));
    }

    /// Records a misuse, to end the job when this PE next waits.
    pub fn record_fault(&self, fault: impl Into<String>) {
        self.fault.get_or_init(|| fault.into());
    }
}
