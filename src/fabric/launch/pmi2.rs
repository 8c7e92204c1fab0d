//! The client of PMI-2, through the launcher's own `libpmi2`, which is loaded at run time. Cray's
//! launchers serve nothing else by default.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::without_provenance_mut;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::store::{Store, c_string};
use super::{LaunchInfo, LauncherKind, environment, launch_error, mpi};
use crate::fabric::foreign::Library;
use crate::fabric::launch::abort::{
    AbortHandle, OnFailure, ProcessExit, call_briefly, watch_parent,
};
use crate::{Error, Result};

const LIBRARY: &CStr = c"libpmi2.so.0";
/// `PMI2_MAX_VALLEN`, which counts the NUL.
const VALUE_BYTES: usize = 1024;

type Init = unsafe extern "C" fn(*mut c_int, *mut c_int, *mut c_int, *mut c_int) -> c_int;
type Get =
    unsafe extern "C" fn(*const c_char, c_int, *const c_char, *mut u8, c_int, *mut c_int) -> c_int;
type Abort = unsafe extern "C" fn(c_int, *const c_char) -> c_int;
type Call = unsafe extern "C" fn() -> c_int;

pub(super) struct Pmi2 {
    put: unsafe extern "C" fn(*const c_char, *const c_char) -> c_int,
    fence: Call,
    get: Get,
    /// `None` if another library, such as MPI, has initialised PMI-2, and so will finalize it.
    finalize: Option<Call>,
    job: CString,
    rank: usize,
    pes: usize,
    /// How many barriers this PE has entered.
    barriers: AtomicU32,
}

fn check(call: &str, status: c_int) -> Result<()> {
    let error = || launch_error(format!("{call} failed with PMI-2's error {status}"));
    (status == 0).then_some(()).ok_or_else(error)
}

/// Lets `fill` write a C string of at most `VALUE_BYTES`, and returns a copy.
fn read(call: &str, fill: impl FnOnce(*mut u8, c_int) -> c_int) -> Result<CString> {
    let mut bytes = [0; VALUE_BYTES + 1];
    check(call, fill(bytes.as_mut_ptr(), VALUE_BYTES as c_int))?;
    Ok(CStr::from_bytes_until_nul(&bytes).expect("the last byte is not written").into())
}

/// Asks the launcher to end the job. `PMI2_Abort` takes no status, and calls `exit`. So the handler
/// that `exit` runs first ends the process, with the right status and before any other handler.
fn end_job(abort: Abort, error: &Error) {
    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }
    extern "C" fn exit_now(_: c_int, status: *mut c_void) {
        // SAFETY: `_exit` has no preconditions.
        unsafe { libc::_exit(status.addr() as c_int) }
    }
    let status = error.exit_status().unwrap_or(1);
    // SAFETY: the handler does not read through its argument. The library is initialised, the message
    // is a C string, and a flag that is not zero means all processes.
    call_briefly(move || unsafe {
        on_exit(exit_now, without_provenance_mut(status.into()));
        abort(status.max(1).into(), c"".as_ptr());
    });
}

/// What initialising the library has shown.
#[derive(Clone, Copy)]
struct Session {
    /// Whether another library, such as MPI, had initialised PMI-2 already.
    is_shared: bool,
    rank: Option<usize>,
    pes: Option<usize>,
}

fn load() -> Result<Library> {
    // SAFETY: the launcher's library is made to be loaded into the launcher's tasks.
    unsafe { Library::open(LIBRARY, libc::RTLD_GLOBAL) }.map_err(launch_error)
}

/// Initialises the library, once for the process.
fn session() -> Result<Session> {
    static SESSION: OnceLock<Result<Session>> = OnceLock::new();
    // SAFETY: each function is given the type that pmi2.h gives it, and `PMI2_Init` gets four writable
    // numbers.
    let start = || unsafe {
        let ((rank, pes), library) = (environment::rank_and_size(), load()?);
        let call = |name| library.function::<Call>(name, None).map_err(launch_error);
        if call(c"PMI2_Initialized")?() != 0 {
            // A second `PMI2_Init` is an error, and no other call gives the size.
            return Ok(Session { is_shared: true, rank, pes });
        }
        let init: Init = library.function(c"PMI2_Init", None).map_err(launch_error)?;
        let [mut spawned, mut size, mut rank, mut program] = [-1; 4];
        check("PMI2_Init", init(&mut spawned, &mut size, &mut rank, &mut program))?;
        Ok(Session { is_shared: false, rank: rank.try_into().ok(), pes: size.try_into().ok() })
    };
    SESSION.get_or_init(start).clone()
}

impl Pmi2 {
    /// Whether the library finds a launcher that has started several processes. If not, the process
    /// must not connect.
    pub fn finds_peers() -> bool {
        static FINDS_PEERS: OnceLock<bool> = OnceLock::new();
        *FINDS_PEERS.get_or_init(|| {
            let (Ok(session), Ok(library)) = (session(), load()) else { return false };
            let has_peers = session.pes > Some(1);
            // An MPI library would still need PMI-2, and finalizes it.
            if !has_peers && !session.is_shared && mpi::state() == mpi::State::Absent {
                // SAFETY: pmi2.h gives the function this type, and the library is initialised.
                let _ = unsafe { library.function::<Call>(c"PMI2_Finalize", None).map(|it| it()) };
            }
            has_peers
        })
    }

    /// Whether the program has the library already, as one does whose MPI is built on PMI-2.
    pub fn is_loaded() -> bool {
        // SAFETY: with `RTLD_NOLOAD`, no initialiser runs.
        unsafe { Library::open(LIBRARY, libc::RTLD_NOLOAD) }.is_ok()
    }

    /// From now on the job ends if this process's parent, the launcher's daemon, dies.
    pub fn connect(on_failure: OnFailure) -> Result<(Box<dyn Store>, LaunchInfo)> {
        let (Session { is_shared, rank, pes }, library) = (session()?, load()?);
        // A library that finds no launcher succeeds, and takes the process for a job of its own.
        let has_peers = environment::has_peers();
        let is_whole = |&(rank, pes): &(usize, usize)| rank < pes && (pes > 1 || !has_peers);
        let Some((rank, pes)) = rank.zip(pes).filter(is_whole) else {
            return Err(launch_error("libpmi2 finds no launcher"));
        };
        // SAFETY: each function is given the type that pmi2.h gives it. The library is initialised, and
        // `PMI2_Job_GetId` gets a buffer and its length.
        let (pmi, abort) = unsafe {
            let call = |name| library.function::<Call>(name, None).map_err(launch_error);
            let job_id: unsafe extern "C" fn(*mut u8, c_int) -> c_int =
                library.function(c"PMI2_Job_GetId", None).map_err(launch_error)?;
            let pmi = Self {
                put: library.function(c"PMI2_KVS_Put", None).map_err(launch_error)?,
                fence: call(c"PMI2_KVS_Fence")?,
                get: library.function(c"PMI2_KVS_Get", None).map_err(launch_error)?,
                finalize: (!is_shared).then_some(call(c"PMI2_Finalize")?),
                job: read("PMI2_Job_GetId", |into, len| job_id(into, len))?,
                rank,
                pes,
                barriers: AtomicU32::new(0),
            };
            (pmi, library.function::<Abort>(c"PMI2_Abort", None).map_err(launch_error)?)
        };
        let exit = ProcessExit::new(rank, on_failure, true, move |error| end_job(abort, error));
        watch_parent(&exit)?;
        let abort_handle = AbortHandle::Process(exit);
        Ok((Box::new(pmi), LaunchInfo { kind: LauncherKind::Cluster, rank, pes, abort_handle }))
    }
}

impl Store for Pmi2 {
    fn put(&self, key: &str, value: &str) -> Result<()> {
        let (key, value) = (c_string(key), c_string(value));
        // SAFETY: the library is initialised, and copies both C strings.
        check("PMI2_KVS_Put", unsafe { (self.put)(key.as_ptr(), value.as_ptr()) })
    }

    fn fence(&self) -> Result<()> {
        // SAFETY: the library is initialised.
        check("PMI2_KVS_Fence", unsafe { (self.fence)() })
    }

    /// PMI-2 has no barrier, and hydra's fence returns at once. So PE 0 gets a value from every PE,
    /// and then every PE gets one from PE 0.
    fn barrier(&self) -> Result<()> {
        let count = self.barriers.fetch_add(1, Relaxed);
        let arrived = |rank| format!("windrow-in-{count}-{rank}");
        let released = format!("windrow-out-{count}");
        self.put(&arrived(self.rank), "1")?;
        self.fence()?;
        if self.rank == 0 {
            (1..self.pes).try_for_each(|rank| self.get(rank, &arrived(rank)).map(drop))?;
            self.put(&released, "1")?;
        }
        self.fence()?;
        self.get(0, &released).map(drop)
    }

    fn get(&self, rank: usize, key: &str) -> Result<String> {
        let (job, key) = (self.job.as_ptr(), c_string(key));
        // SAFETY: the library is initialised, `job` and `key` are C strings, and `into` has `len` bytes.
        let get =
            |into, len| unsafe { (self.get)(job, rank as c_int, key.as_ptr(), into, len, &mut 0) };
        Ok(read("PMI2_KVS_Get", get)?.to_string_lossy().into())
    }

    fn finalize(&self) -> Result<()> {
        // SAFETY: `connect` has initialised the library.
        self.finalize.map_or(Ok(()), |finalize| check("PMI2_Finalize", unsafe { finalize() }))
    }
}
