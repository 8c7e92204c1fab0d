//! What a `shmem_ctx_t` stands for.

use std::any::Any;
use std::ffi::c_long;

use windrow::Pe;
use windrow::raw::{self, RawContext};
use windrow::rma::{self, Team, Threading};
use windrow::tools::Monitor;

use super::{Job, TeamHandle, WORLD};
use crate::fault::Name;

const SERIALIZED: c_long = 1;
const PRIVATE: c_long = 2;
const TRANSLATE_ONLY: c_long = 1 << 16;

pub struct Context {
    /// Borrows `_user_context`, or the PE.
    pub raw: RawContext<'static>,
    pub team: TeamHandle,
    /// This PE's rank in the team.
    pub rank: usize,
    pub size: usize,
    pub monitor: Monitor,
    _user_context: Option<Box<dyn Any>>,
}

impl Context {
    /// The context for `SHMEM_CTX_DEFAULT`. Threads cannot share the PE's default context, so a
    /// threaded program gets a shared context on the same resource.
    pub(super) fn default_of(pe: &'static Pe, is_threaded: bool) -> Self {
        if is_threaded {
            return Self::new(pe.world(), WORLD, TRANSLATE_ONLY, true);
        }
        let monitor = pe.context_monitor().clone();
        Self {
            raw: raw::default_context(pe),
            team: WORLD,
            rank: pe.rank(),
            size: pe.size(),
            monitor,
            _user_context: None,
        }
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
            false => Self::wrap(maker.private(), handle),
            true if options & (SERIALIZED | PRIVATE) != 0 => {
                Self::wrap(raw::detached(maker).serialized(), handle)
            }
            true => Self::wrap(raw::detached(maker).shared(), handle),
        }
    }

    fn wrap<K: Threading + 'static>(context: rma::Context<'static, K>, team: TeamHandle) -> Self {
        let context = std::rc::Rc::new(context);
        // SAFETY: the `Rc` keeps the context in place, and is stored beside the reference.
        let raw = raw::user_context(unsafe { &*std::rc::Rc::as_ptr(&context) });
        let (size, monitor) = (context.size(), context.monitor().clone());
        Self {
            raw,
            team,
            rank: context.rank(),
            size,
            monitor,
            _user_context: Some(Box::new(context)),
        }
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
            // SAFETY: any other handle is the address of a boxed context, and OpenSHMEM forbids its use
            // after `shmem_ctx_destroy`.
            _ => unsafe { &*self.0 },
        }
    }
}
