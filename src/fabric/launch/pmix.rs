//! The client of PMIx, for Open MPI's `mpirun` and `srun --mpi=pmix`. Its library is loaded at run
//! time.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int};
use std::ptr::{null, null_mut};

use self::sys::*;
use super::store::{Store, c_string};
use super::{LaunchInfo, LauncherKind, launch_error};
use crate::fabric::foreign::{Library, text};
use crate::fabric::launch::abort::{
    AbortHandle, OnFailure, ProcessExit, call_briefly, watch_parent,
};
use crate::ulimit::Reached;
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
}

/// A copy of a value from the launcher's store.
enum Value {
    Number(u32),
    Text(String),
}

fn wrong_type(key: &CStr) -> Error {
    launch_error(format!("{key:?} has the wrong type"))
}

fn check(call: &str, status: c_int) -> Result<()> {
    let error = || {
        let limit = Reached::find().map(|limit| format!(": {limit}")).unwrap_or_default();
        launch_error(format!("{call} failed with PMIx's error {status}{limit}"))
    };
    (status == 0).then_some(()).ok_or_else(error)
}

type Abort = unsafe extern "C" fn(c_int, *const c_char, *mut pmix_proc, usize) -> c_int;

/// Asks the launcher to end the job, which Slurm does not do by default when a task fails.
fn end_job(abort: Abort, error: &Error) {
    let status = error.exit_status().unwrap_or(1).into();
    // SAFETY: the library is initialised, the message is a C string, and a null list means all
    // processes.
    call_briefly(move || _ = unsafe { abort(status, c"".as_ptr(), null_mut(), 0) });
}

/// A PMIx value of this type, whose data starts with the bytes `first`.
fn value(kind: u16, first: [u8; 8]) -> pmix_value {
    pmix_value { kind, data: [usize::from_ne_bytes(first), 0, 0] }
}

impl Pmix {
    /// Connects to the launcher. From now on the job ends if this process's parent, the launcher's
    /// daemon, dies.
    pub fn connect(on_failure: OnFailure) -> Result<(Box<dyn Store>, LaunchInfo)> {
        let missing = |cause| {
            launch_error(format!(
                "the launcher speaks PMIx, whose library cannot be loaded ({cause}); \
                 install it (Debian, Ubuntu: libpmix2) or add it to LD_LIBRARY_PATH"
            ))
        };
        // SAFETY: each function is given the type that the PMIx standard gives it, and `PMIx_Init`
        // gets a writable `pmix_proc` and no options.
        let (pmix, abort) = unsafe {
            // PMIx's plug-ins look for its symbols in the global scope.
            let library = Library::open(c"libpmix.so.2", libc::RTLD_GLOBAL).map_err(missing)?;
            let init: unsafe extern "C" fn(*mut pmix_proc, *mut pmix_info, usize) -> c_int =
                library.function(c"PMIx_Init", None).map_err(missing)?;
            let abort: Abort = library.function(c"PMIx_Abort", None).map_err(missing)?;
            let mut own = pmix_proc { nspace: [0; 256], rank: 0 };
            check("PMIx_Init", init(&mut own, null_mut(), 0))?;
            let pmix = Self {
                put: library.function(c"PMIx_Put", None).map_err(missing)?,
                commit: library.function(c"PMIx_Commit", None).map_err(missing)?,
                fence: library.function(c"PMIx_Fence", None).map_err(missing)?,
                get: library.function(c"PMIx_Get", None).map_err(missing)?,
                finalize: library.function(c"PMIx_Finalize", None).map_err(missing)?,
                own,
            };
            (pmix, abort)
        };
        let Value::Number(size) = pmix.value(PMIX_RANK_WILDCARD, c"pmix.job.size")? else {
            return Err(wrong_type(c"pmix.job.size"));
        };
        let (rank, pes) = (pmix.own.rank as usize, size as usize);
        let exit = ProcessExit::new(rank, on_failure, true, move |error| end_job(abort, error));
        watch_parent(&exit)?;
        let abort_handle = AbortHandle::Process(exit);
        Ok((Box::new(pmix), LaunchInfo { kind: LauncherKind::Cluster, rank, pes, abort_handle }))
    }

    fn fence_with(&self, options: &[pmix_info]) -> Result<()> {
        let all = pmix_proc { rank: PMIX_RANK_WILDCARD, ..self.own };
        let first = options.first().map_or(null(), |_| options.as_ptr());
        // SAFETY: the library is initialised, and both lists have the lengths that are given.
        check("PMIx_Fence", unsafe { (self.fence)(&all, 1, first, options.len()) })
    }

    /// The value that a rank, or the launcher, has stored under a key.
    fn value(&self, rank: u32, key: &CStr) -> Result<Value> {
        let (owner, mut value) = (pmix_proc { rank, ..self.own }, null_mut());
        // SAFETY: on success the library has allocated the value with `malloc`, for the caller to
        // free. The first word of a string value points to a C string, also from `malloc`.
        unsafe {
            check("PMIx_Get", (self.get)(&owner, key.as_ptr(), null(), 0, &mut value))?;
            let pmix_value { kind, data: [word, ..] } = value.read();
            libc::free(value.cast());
            match kind {
                PMIX_UINT32 => Ok(Value::Number(bytemuck::cast::<usize, [u32; 2]>(word)[0])),
                PMIX_STRING => {
                    let string = std::ptr::with_exposed_provenance_mut(word);
                    let copy = text(string);
                    libc::free(string.cast());
                    Ok(Value::Text(copy))
                }
                _ => Err(wrong_type(key)),
            }
        }
    }
}

impl Store for Pmix {
    /// PMIx counts its users, and tells the launcher when the last has finalized.
    fn finalize_with_mpi(&self) -> Result<()> {
        self.finalize()
    }

    fn put(&self, key: &str, text: &str) -> Result<()> {
        let (key, text) = (c_string(key), c_string(text));
        let mut string = value(PMIX_STRING, text.as_ptr().expose_provenance().to_ne_bytes());
        // SAFETY: the library is initialised, and copies the key and the string, which outlive the call.
        check("PMIx_Put", unsafe { (self.put)(PMIX_GLOBAL, key.as_ptr(), &mut string) })
    }

    fn fence(&self) -> Result<()> {
        // SAFETY: the library is initialised.
        check("PMIx_Commit", unsafe { (self.commit)() })?;
        let yes = value(PMIX_BOOL, [1, 0, 0, 0, 0, 0, 0, 0]);
        let mut collect = pmix_info { key: [0; 512], flags: 0, value: yes };
        collect.key[..12].copy_from_slice(b"pmix.collect");
        self.fence_with(&[collect])
    }

    fn barrier(&self) -> Result<()> {
        self.fence_with(&[])
    }

    fn get(&self, rank: usize, key: &str) -> Result<String> {
        let key = c_string(key);
        match self.value(rank as u32, &key)? {
            Value::Text(text) => Ok(text),
            Value::Number(_) => Err(wrong_type(&key)),
        }
    }

    fn finalize(&self) -> Result<()> {
        // SAFETY: the library is initialised, and the list of options is empty.
        check("PMIx_Finalize", unsafe { (self.finalize)(null(), 0) })
    }
}
