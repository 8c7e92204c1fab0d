//! One reliable endpoint with its completion queue: libfabric's calls, made in Rust's terms.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::ptr::{self, null_mut};

use super::library::{Info, Libfabric, Needs};
use super::sys::*;

/// The longest name of an endpoint.
pub(super) const NAME_BYTES: usize = 128;

/// A call of libfabric that failed.
pub(super) struct Failure {
    call: &'static str,
    code: i32,
    /// The context of the operation that failed, or null.
    pub context: *mut c_void,
}

impl std::fmt::Display for Failure {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.code {
            code @ ..256 => {
                write!(out, "{}: {}", self.call, std::io::Error::from_raw_os_error(code))
            }
            code => write!(out, "{}: libfabric's error {code}", self.call),
        }
    }
}

pub(super) type Outcome<T> = Result<T, Failure>;

fn check(call: &'static str, status: c_int) -> Outcome<()> {
    if status < 0 { Err(Failure { call, code: -status, context: null_mut() }) } else { Ok(()) }
}

/// Whether the provider took an operation; if not, it has no room now.
fn taken(call: &'static str, status: isize) -> Outcome<bool> {
    if status == -FI_EAGAIN { Ok(false) } else { check(call, status as c_int).map(|()| true) }
}

/// An object of libfabric, which starts with a `fid` and is closed when this is dropped.
struct Object<T>(*mut T);

impl<T> Object<T> {
    fn open(call: &'static str, open: impl FnOnce(*mut *mut T) -> c_int) -> Outcome<Self> {
        let mut object = null_mut();
        check(call, open(&mut object)).map(|()| Self(object))
    }

    fn fid(&self) -> *mut fid {
        self.0.cast()
    }

    fn ops(&self) -> &fi_ops {
        // SAFETY: the object is open.
        unsafe { &*(*self.fid()).ops }
    }

    fn bind<U>(&self, other: &Object<U>, flags: u64) -> Outcome<()> {
        // SAFETY: both are open, and a provider refuses a pair that makes no sense.
        check("fi_bind", unsafe { (self.ops().bind)(self.fid(), other.fid(), flags) })
    }

    fn enable(&self) -> Outcome<()> {
        // SAFETY: the object is open, and this command takes no argument.
        check("fi_enable", unsafe { (self.ops().control)(self.fid(), FI_ENABLE, null_mut()) })
    }
}

impl<T> Drop for Object<T> {
    fn drop(&mut self) {
        // SAFETY: the object is open, and is not used again.
        unsafe { (self.ops().close)(self.fid()) };
    }
}

/// Registered memory.
pub(super) struct Registration {
    region: Object<fid_mr>,
    /// The memory itself, if it was made for the purpose.
    pub owned: Vec<u8>,
}

impl Registration {
    pub fn key(&self) -> u64 {
        // SAFETY: the object is open.
        unsafe { (*self.region.0).key }
    }

    pub fn descriptor(&self) -> *mut c_void {
        // SAFETY: the object is open.
        unsafe { (*self.region.0).mem_desc }
    }
}

/// A local buffer of an operation.
#[derive(Clone, Copy)]
pub(super) struct Buffer {
    pub start: *mut u8,
    pub bytes: usize,
    /// Of a registration that covers it; or null, if the provider needs none.
    pub descriptor: *mut c_void,
    /// The provider's scratch space, which also names the operation when it completes.
    pub context: *mut fi_context2,
}

/// What an operation on a peer's memory does.
#[derive(Clone, Copy)]
pub(super) enum Transfer {
    Read,
    /// Completes when the data is in place at the target.
    Write,
    /// Completes when the source has been read. The target is told this once the data is in place.
    WriteAndTell(u32),
}

/// Fields are closed in this order, which is the order that libfabric needs.
pub(super) struct Endpoint {
    endpoint: Object<fid_ep>,
    /// Memory that stays registered until no operation can be using it.
    pub registrations: Vec<Registration>,
    queue: Object<fid_cq>,
    wait_set: Option<Object<fid_wait>>,
    addresses: Object<fid_av>,
    domain: Object<fid_domain>,
    fabric: Object<fid_fabric>,
    pub needs: Needs,
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        // An endpoint refuses to close while registrations are bound to it.
        if self.needs.bound_keys {
            self.registrations.clear();
        }
    }
}

impl Endpoint {
    /// At most `completions` operations are ever unfinished or unread.
    pub fn open(
        library: &Libfabric,
        (Info(info), needs): (Info, Needs),
        peers: usize,
        completions: usize,
    ) -> Outcome<Self> {
        // SAFETY: each call is made as its manual says, on objects that are open.
        unsafe {
            let fabric = Object::open("fi_fabric", |out| {
                (library.open_fabric)((*info).fabric_attr, out, null_mut())
            })?;
            let domain = Object::open("fi_domain", |out| {
                ((*(*fabric.0).ops).domain)(fabric.0, info, out, null_mut())
            })?;
            let ops = &*(*domain.0).ops;
            let mut table = fi_av_attr { kind: FI_AV_TABLE, count: peers, ..std::mem::zeroed() };
            let addresses = Object::open("fi_av_open", |out| {
                (ops.av_open)(domain.0, &mut table, out, null_mut())
            })?;
            let mut waiting = fi_wait_attr { wait_obj: FI_WAIT_FD, flags: 0 };
            let open_set = |out| ((*(*fabric.0).ops).wait_open)(fabric.0, &mut waiting, out);
            let wait_set =
                needs.wait_set.then(|| Object::open("fi_wait_open", open_set)).transpose()?;
            let open_queue = |wait_obj, wait_set| {
                let (size, format) = (completions, FI_CQ_FORMAT_DATA);
                let mut queue =
                    fi_cq_attr { size, format, wait_obj, wait_set, ..std::mem::zeroed() };
                Object::open("fi_cq_open", |out| {
                    (ops.cq_open)(domain.0, &mut queue, out, null_mut())
                })
            };
            let queue = match &wait_set {
                Some(set) => open_queue(FI_WAIT_SET, set.0),
                None => open_queue(FI_WAIT_FD, null_mut())
                    .or_else(|_| open_queue(FI_WAIT_NONE, null_mut())),
            }?;
            let endpoint =
                Object::open("fi_endpoint", |out| (ops.endpoint)(domain.0, info, out, null_mut()))?;
            endpoint.bind(&addresses, 0)?;
            endpoint.bind(&queue, FI_SEND | FI_RECV)?;
            endpoint.enable()?;
            Ok(Self {
                endpoint,
                registrations: Vec::new(),
                queue,
                wait_set,
                addresses,
                domain,
                fabric,
                needs,
            })
        }
    }

    pub fn name(&self) -> Outcome<[u8; NAME_BYTES]> {
        let (mut name, mut length) = ([0; NAME_BYTES], NAME_BYTES);
        // SAFETY: the buffer is as long as it is said to be.
        let status = unsafe {
            ((*(*self.endpoint.0).cm).getname)(
                self.endpoint.fid(),
                name.as_mut_ptr().cast(),
                &mut length,
            )
        };
        check("fi_getname", status).map(|()| name)
    }

    /// The address by which to reach a peer. It makes no connection yet.
    pub fn insert(&self, name: &[u8; NAME_BYTES]) -> Outcome<u64> {
        let (table, mut address) = (self.addresses.0, 0);
        // SAFETY: the name came from the same provider, and the buffer is longer than any.
        let count = unsafe {
            ((*(*table).ops).insert)(table, name.as_ptr().cast(), 1, &mut address, 0, null_mut())
        };
        check("fi_av_insert", if count == 0 { -libc::EADDRNOTAVAIL } else { count })
            .map(|()| address)
    }

    /// Registers memory for `access`, under a random key unless the provider chooses one.
    ///
    /// # Safety
    ///
    /// The memory outlives the registration, and peers with the key may do all that `access`
    /// allows.
    pub unsafe fn register(
        &self,
        start: *const u8,
        bytes: usize,
        access: u64,
    ) -> Outcome<Registration> {
        let key = super::random() >> (64 - 8 * self.needs.key_bytes.clamp(1, 8));
        // SAFETY: the caller's terms.
        let region = Object::open("fi_mr_reg", |out| unsafe {
            ((*(*self.domain.0).mr).reg)(
                self.domain.fid(),
                start.cast(),
                bytes,
                access,
                0,
                key,
                0,
                out,
                null_mut(),
            )
        })?;
        if self.needs.bound_keys {
            region.bind(&self.endpoint, 0)?;
            region.enable()?;
        }
        Ok(Registration { region, owned: Vec::new() })
    }

    /// Posts a buffer for a message from anyone. False if the provider has no room now.
    ///
    /// # Safety
    ///
    /// The buffer and its context are the provider's until they complete or the endpoint closes.
    pub unsafe fn receive(&self, into: Buffer) -> Outcome<bool> {
        let (endpoint, Buffer { start, bytes, descriptor, context }) = (self.endpoint.0, into);
        // SAFETY: the caller's terms.
        taken("fi_recv", unsafe {
            ((*(*endpoint).msg).recv)(
                endpoint,
                start.cast(),
                bytes,
                descriptor,
                FI_ADDR_UNSPEC,
                context.cast(),
            )
        })
    }

    /// Sends a message of at most `needs.inject_bytes`, which is copied and has no completion.
    pub fn inject(&self, peer: u64, message: &[u8]) -> Outcome<bool> {
        let endpoint = self.endpoint.0;
        // SAFETY: the provider is done with the bytes when this returns.
        taken("fi_inject", unsafe {
            ((*(*endpoint).msg).inject)(endpoint, message.as_ptr().cast(), message.len(), peer)
        })
    }

    /// Sends a message, which completes when it has been read.
    ///
    /// # Safety
    ///
    /// As for [`Endpoint::receive`].
    pub unsafe fn send(&self, peer: u64, mut from: Buffer) -> Outcome<bool> {
        let (endpoint, bytes) =
            (self.endpoint.0, libc::iovec { iov_base: from.start.cast(), iov_len: from.bytes });
        let message = fi_msg {
            msg_iov: &bytes,
            desc: &mut from.descriptor,
            iov_count: 1,
            addr: peer,
            context: from.context.cast(),
            data: 0,
        };
        // SAFETY: the caller's terms.
        taken("fi_sendmsg", unsafe {
            ((*(*endpoint).msg).sendmsg)(endpoint, &message, FI_COMPLETION | FI_INJECT_COMPLETE)
        })
    }

    /// Reads or writes a peer's memory at `(address, key)`.
    ///
    /// # Safety
    ///
    /// As for [`Endpoint::receive`].
    pub unsafe fn transfer(
        &self,
        how: Transfer,
        peer: u64,
        (addr, key): (u64, u64),
        mut local: Buffer,
    ) -> Outcome<bool> {
        let (endpoint, bytes) =
            (self.endpoint.0, libc::iovec { iov_base: local.start.cast(), iov_len: local.bytes });
        let message = fi_msg_rma {
            msg_iov: &bytes,
            desc: &mut local.descriptor,
            iov_count: 1,
            addr: peer,
            rma_iov: &fi_rma_iov { addr, len: local.bytes, key },
            rma_iov_count: 1,
            context: local.context.cast(),
            data: if let Transfer::WriteAndTell(data) = how { data.into() } else { 0 },
        };
        // SAFETY: the caller's terms.
        unsafe {
            let fi_ops_rma { readmsg, writemsg, .. } = *(*endpoint).rma;
            let (name, call, flags) = match how {
                Transfer::Read => ("fi_readmsg", readmsg, 0),
                Transfer::Write => ("fi_writemsg", writemsg, FI_DELIVERY_COMPLETE),
                Transfer::WriteAndTell(_) => {
                    ("fi_writemsg", writemsg, FI_INJECT_COMPLETE | FI_REMOTE_CQ_DATA)
                }
            };
            taken(name, call(endpoint, &message, FI_COMPLETION | flags))
        }
    }

    /// Drives the provider, and returns as many completions as there are and `room` can hold.
    pub fn completions<'a>(
        &self,
        room: &'a mut [MaybeUninit<fi_cq_data_entry>],
    ) -> Outcome<&'a [fi_cq_data_entry]> {
        let queue = self.queue.0;
        // SAFETY: libfabric fills as many entries as it says, in the room that it is told of. Its
        // entry for an error has grown between versions, so that one has plenty.
        unsafe {
            let count = ((*(*queue).ops).read)(queue, room.as_mut_ptr().cast(), room.len());
            if count == -FI_EAVAIL {
                let mut room = [0_u64; 32];
                let entry = room.as_mut_ptr().cast::<fi_cq_err_entry>();
                ((*(*queue).ops).readerr)(queue, entry, 0);
                return Err(Failure {
                    call: "an operation failed",
                    code: (*entry).err.abs(),
                    context: (*entry).op_context,
                });
            }
            taken("fi_cq_read", count)?;
            Ok(room[..count.max(0) as usize].assume_init_ref())
        }
    }

    /// A descriptor that becomes readable when there is work, if the provider has one.
    pub fn alarm(&self) -> Option<OwnedFd> {
        let mut descriptor: c_int = -1;
        // SAFETY: the queue waits on a descriptor or on nothing, so this writes an `int` or fails.
        // The descriptor is open as long as the queue is.
        unsafe {
            let status = (self.queue.ops().control)(
                self.queue.fid(),
                FI_GETWAIT,
                ptr::from_mut(&mut descriptor).cast(),
            );
            (status == 0 && descriptor >= 0)
                .then(|| BorrowedFd::borrow_raw(descriptor).try_clone_to_owned().ok())?
        }
    }

    /// Whether it is safe to sleep on the alarm, which the endpoint must have.
    pub fn arm(&self) -> bool {
        let fabric = self.fabric.0;
        // SAFETY: the objects are open, and the list has one queue.
        unsafe {
            match &self.wait_set {
                Some(set) => ((*(*set.0).ops).wait)(set.0, 0) == -libc::ETIMEDOUT,
                None => ((*(*fabric).ops).trywait)(fabric, &mut self.queue.fid(), 1) == 0,
            }
        }
    }
}
