//! What a `shmem_ctx_t` stands for.

use std::any::Any;
use std::ffi::c_long;

use windrow::Pe;
use windrow::raw::{self, Port};
use windrow::rma::{self, Team, Threading};
use windrow::tools::Monitor;

use super::{Job, TeamHandle, WORLD};
use crate::fault::Name;

const SERIALIZED: c_long = 1;
const PRIVATE: c_long = 2;
const TRANSLATE_ONLY: c_long = 1 << 16;

pub struct Context {
    /// It borrows the last field, or the PE.
    pub port: Port<'static>,
    pub team: TeamHandle,
    pub size: usize,
    pub monitor: Monitor,
    _made: Option<Box<dyn Any>>,
}

impl Context {
    /// Threads cannot share the PE's own context, so they get another on its resource.
    pub(super) fn default_of(pe: &'static Pe, is_threaded: bool) -> Self {
        if is_threaded {
            return Self::new(pe.world(), WORLD, TRANSLATE_ONLY, true);
        }
        let monitor = pe.context_monitor().clone();
        Self { port: Port::of_pe(pe), team: WORLD, size: pe.size(), monitor, _made: None }
    }

    pub fn new(
        team: &'static Team,
        handle: TeamHandle,
        options: c_long,
        is_threaded: bool,
    ) -> Self {
        let maker = team.contexts();
        let maker = if options & TRANSLATE_ONLY != 0 { maker.sharing_default() } else { maker };
        match is_threaded {
            // The program makes one call at a time, whichever thread that is on.
            false => Self::around(maker.private(), handle),
            true if options & (SERIALIZED | PRIVATE) != 0 => {
                Self::around(raw::detached(maker).serialized(), handle)
            }
            true => Self::around(raw::detached(maker).shared(), handle),
        }
    }

    fn around<K: Threading + 'static>(made: rma::Context<'static, K>, team: TeamHandle) -> Self {
        let made = std::rc::Rc::new(made);
        // SAFETY: it stays in place, and is kept beside the port.
        let port = Port::of(unsafe { &*std::rc::Rc::as_ptr(&made) });
        let (size, monitor) = (made.size(), made.monitor().clone());
        Self { port, team, size, monitor, _made: Some(Box::new(made)) }
    }
}

/// `SHMEM_CTX_INVALID`, `SHMEM_CTX_DEFAULT`, or the address of a context that is not destroyed.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct ContextHandle(pub *const Context);

impl ContextHandle {
    #[inline(always)]
    pub fn get(self, name: Name, job: &Job) -> &Context {
        match self.0.addr() {
            1 => &job.default,
            0 => name.misuse("the context is SHMEM_CTX_INVALID"),
            // SAFETY: the type's promise.
            _ => unsafe { &*self.0 },
        }
    }
}
