//! The client of PMIx, for Open MPI's `mpirun` and `srun --mpi=pmix`. Its library is loaded at run
//! time.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{CStr, CString, c_char, c_int};
use std::ptr::{null, null_mut};
use std::sync::Arc;

use self::sys::*;
use super::{Kind, Launcher, decode, failure};
use crate::fabric::foreign::{Library, text};
use crate::fabric::launch::abort::{AbortHandle, Exit};
use crate::{Error, Result};

#[allow(non_camel_case_types)]
mod sys {
    crate::fabric::foreign::c_declarations! {
        const PMIX_RANK_WILDCARD: u32 = u32::MAX - 1;
        const PMIX_GLOBAL: u8 = 3;
        const PMIX_BOOL: u16 = 1;
        const PMIX_STRING: u16 = 3;
        const PMIX_UINT32: u16 = 14;
        #[whole] struct pmix_proc { nspace: [u8; 256], rank: u32 }
        #[whole] struct pmix_value { kind as "type": u16, data: [usize; 3] }
        #[whole] struct pmix_info { key: [u8; 512], flags: u32, value: pmix_value }
    }

    #[test]
    fn the_declarations_match_the_installed_headers() {
        let flags = std::process::Command::new("pkg-config").args(["--cflags", "pmix"]).output();
        let flags = flags.map(|it| String::from_utf8(it.stdout).unwrap()).unwrap_or_default();
        let flags = Vec::from_iter(flags.split_whitespace().map(String::from));
        crate::fabric::foreign::check_claims(&["pmix.h"], &flags, claims());
    }
}

type Get = unsafe extern "C" fn(
    *const pmix_proc,
    *const c_char,
    *const pmix_info,
    usize,
    *mut *mut pmix_value,
) -> c_int;

pub(super) struct Pmix {
    put: unsafe extern "C" fn(u8, *const c_char, *mut pmix_value) -> c_int,
    commit: unsafe extern "C" fn() -> c_int,
    fence: unsafe extern "C" fn(*const pmix_proc, usize, *const pmix_info, usize) -> c_int,
    get: Get,
    finalize: unsafe extern "C" fn(*const pmix_info, usize) -> c_int,
    own: pmix_proc,
    size: usize,
    exit: Arc<Exit>,
    /// Cards shared so far.
    round: Cell<u32>,
}

fn check(call: &str, status: c_int) -> Result<()> {
    if status == 0 {
        Ok(())
    } else {
        Err(failure(format!("{call} failed with PMIx's error {status}")))
    }
}

type Abort = unsafe extern "C" fn(c_int, *const c_char, *mut pmix_proc, usize) -> c_int;

/// Asks the launcher to end the job, which Slurm does not do by default when a task fails. The call
/// waits for the launcher, which may be dead, so it gets a thread and a moment.
fn end_job(abort: Abort, error: &Error) {
    let status = error.exit_status().unwrap_or(1).into();
    let (sender, done) = std::sync::mpsc::channel();
    // SAFETY: the library is initialised, and no list of processes means all of them.
    let call = move || sender.send(unsafe { abort(status, c"".as_ptr(), null_mut(), 0) });
    if std::thread::Builder::new().spawn(call).is_ok() {
        let _ = done.recv_timeout(std::time::Duration::from_millis(200));
    }
}

/// A value whose first bytes are these.
fn value(kind: u16, first: [u8; 8]) -> pmix_value {
    pmix_value { kind, data: [usize::from_ne_bytes(first), 0, 0] }
}

impl Pmix {
    /// From now on this process ends if the launcher's daemon, its parent, does.
    pub fn connect() -> Result<Self> {
        let missing = |cause| {
            failure(format!(
                "the launcher speaks PMIx, whose library cannot be loaded ({cause}); \
                 install it (Debian, Ubuntu: libpmix2) or add it to LD_LIBRARY_PATH"
            ))
        };
        // SAFETY: the names and types are those of the PMIx standard, as are the arguments.
        let mut pmix = unsafe {
            // Its plug-ins look for its symbols in the global scope.
            let library = Library::open(c"libpmix.so.2", libc::RTLD_GLOBAL).map_err(missing)?;
            let init: unsafe extern "C" fn(*mut pmix_proc, *mut pmix_info, usize) -> c_int =
                library.function(c"PMIx_Init", None).map_err(missing)?;
            let abort: Abort = library.function(c"PMIx_Abort", None).map_err(missing)?;
            let mut own = pmix_proc { nspace: [0; 256], rank: 0 };
            check("PMIx_Init", init(&mut own, null_mut(), 0))?;
            Self {
                put: library.function(c"PMIx_Put", None).map_err(missing)?,
                commit: library.function(c"PMIx_Commit", None).map_err(missing)?,
                fence: library.function(c"PMIx_Fence", None).map_err(missing)?,
                get: library.function(c"PMIx_Get", None).map_err(missing)?,
                finalize: library.function(c"PMIx_Finalize", None).map_err(missing)?,
                exit: Arc::new(Exit::new(own.rank as usize, true, move |error| {
                    end_job(abort, error)
                })),
                own,
                size: 0,
                round: Cell::new(0),
            }
        };
        let size = pmix.fetch(PMIX_RANK_WILDCARD, c"pmix.job.size", PMIX_UINT32)?;
        pmix.size = bytemuck::cast::<usize, [u32; 2]>(size)[0] as usize;
        if let Some(parent) = rustix::process::getppid() {
            pmix.exit.when_dead(parent, |exit| exit.orphaned())?;
        }
        Ok(pmix)
    }

    /// The first word of a value of this kind. If that points to anything, the caller frees it.
    fn fetch(&self, rank: u32, key: &CStr, kind: u16) -> Result<usize> {
        let (owner, mut value) = (pmix_proc { rank, ..self.own }, null_mut());
        // SAFETY: on success the library has allocated a value with `malloc`, for the caller to
        // free.
        unsafe {
            check("PMIx_Get", (self.get)(&owner, key.as_ptr(), null(), 0, &mut value))?;
            let found = value.read();
            libc::free(value.cast());
            (found.kind == kind)
                .then_some(found.data[0])
                .ok_or_else(|| failure(format!("{key:?} has the wrong type")))
        }
    }

    fn key(&self) -> CString {
        CString::new(format!("windrow-{}", self.round.get())).expect("it has no NUL")
    }
}

impl Launcher for Pmix {
    fn kind(&self) -> Kind {
        Kind::Foreign
    }

    fn rank(&self) -> usize {
        self.own.rank as usize
    }

    fn size(&self) -> usize {
        self.size
    }

    fn abort_handle(&self) -> AbortHandle {
        AbortHandle::Process(self.exit.clone())
    }

    fn share(&self, card: &[u8]) -> Result<()> {
        self.round.update(|round| round + 1);
        let text = CString::new(hex::encode(card)).expect("it has no NUL");
        let mut string = value(PMIX_STRING, text.as_ptr().expose_provenance().to_ne_bytes());
        let mut collect = pmix_info {
            key: [0; 512],
            flags: 0,
            value: value(PMIX_BOOL, [1, 0, 0, 0, 0, 0, 0, 0]),
        };
        collect.key[..12].copy_from_slice(b"pmix.collect");
        let all = pmix_proc { rank: PMIX_RANK_WILDCARD, ..self.own };
        // SAFETY: the library copies what it is given.
        unsafe {
            if !card.is_empty() {
                check("PMIx_Put", (self.put)(PMIX_GLOBAL, self.key().as_ptr(), &mut string))?;
                check("PMIx_Commit", (self.commit)())?;
            }
            check("PMIx_Fence", (self.fence)(&all, 1, &collect, usize::from(!card.is_empty())))
        }
    }

    fn read(&self, rank: usize, into: &mut [u8]) -> Result<()> {
        let string = std::ptr::with_exposed_provenance_mut(self.fetch(
            rank as u32,
            &self.key(),
            PMIX_STRING,
        )?);
        // SAFETY: a string value points to a C string from `malloc`.
        let card = unsafe { (text(string), libc::free(string.cast())).0 };
        decode(&card, into, rank)
    }

    fn finalize(&self) -> Result<()> {
        // SAFETY: the library was initialised, and takes no options here.
        check("PMIx_Finalize", unsafe { (self.finalize)(null(), 0) })
    }
}
