//! A thread that allocates nothing by itself.
//!
//! A thread of `std` calls `free` as it starts. glibc then reserves 64 MiB of address space for the
//! thread and never gives that back, which a PE under `ulimit -v` would miss.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::io;
use std::mem::MaybeUninit;
use std::ptr::{null, null_mut};

/// As for a thread of `std`, which can then reuse the stack.
const STACK_BYTES: usize = 2 << 20;

type Body = Box<dyn FnMut() + Send>;

/// Dropping this waits for the thread, and then drops what the thread's body has captured.
pub(super) struct BareThread {
    id: libc::pthread_t,
    /// From `Box::into_raw`. Only the thread uses the body, until the thread is joined.
    body: *mut Body,
}

extern "C" fn run(body: *mut c_void) -> *mut c_void {
    // SAFETY: `spawn` passes a live `Body`, which nothing else uses until this thread is joined.
    unsafe { (*body.cast::<Body>())() };
    null_mut()
}

impl BareThread {
    /// Calls `body` once, on a new thread. A panic there aborts the process.
    pub fn spawn(body: impl FnMut() + Send + 'static) -> io::Result<Self> {
        let body: *mut Body = Box::into_raw(Box::new(Box::new(body)));
        let (mut id, mut options) = (0, MaybeUninit::uninit());
        // SAFETY: `options` is initialised before its other uses. At most one thread starts, and gets
        // `body`, which is `Send`. If none starts, `body` is still the only pointer to its box.
        unsafe {
            libc::pthread_attr_init(options.as_mut_ptr());
            libc::pthread_attr_setstacksize(options.as_mut_ptr(), STACK_BYTES);
            let status = match libc::pthread_create(&mut id, options.as_ptr(), run, body.cast()) {
                // The program's thread-local variables do not fit in that stack.
                libc::EINVAL => libc::pthread_create(&mut id, null(), run, body.cast()),
                status => status,
            };
            libc::pthread_attr_destroy(options.as_mut_ptr());
            if status != 0 {
                drop(Box::from_raw(body));
                return Err(io::Error::from_raw_os_error(status));
            }
        }
        Ok(Self { id, body })
    }
}

impl Drop for BareThread {
    fn drop(&mut self) {
        // SAFETY: the thread is joined only here, and after that nothing else points to the body.
        unsafe {
            libc::pthread_join(self.id, null_mut());
            drop(Box::from_raw(self.body));
        }
    }
}
