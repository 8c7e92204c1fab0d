//! Wraps libfabric's calls for one reliable endpoint and its completion queue.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::ops::Deref;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::ptr::null_mut;
use std::time::{Duration, Instant};

use super::offers::library::{Info, Libfabric, Requirements};
use super::packet::{PACKETS, Packet, RawBuffer};
use super::sys::*;
use super::wire::MESSAGE_BYTES;
use crate::ulimit::{self, Reached};

/// The most bytes in the name of an endpoint.
pub(super) const NAME_BYTES: usize = 128;

/// The most completions that one poll of the queue returns.
pub(super) const COMPLETION_BATCH: usize = 32;

/// An endpoint is drained once this many polls in a row, with pauses between them, have found nothing.
const DRAIN_POLLS: u32 = 50;
const DRAIN_PAUSE: Duration = Duration::from_micros(100);
const DRAIN_DEADLINE: Duration = Duration::from_secs(2);

/// A call of libfabric that failed.
pub(super) struct FiError {
    pub call: &'static str,
    pub code: i32,
    /// The likely cause, which `code` hides.
    limit: Option<Reached>,
    /// The index of the packet of the operation that failed, if there was one.
    pub packet: Option<usize>,
}

impl std::fmt::Display for FiError {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let cause = match (self.limit, self.code) {
            (Some(limit), _) => limit.to_string(),
            (None, code @ ..256) => ulimit::describe(&std::io::Error::from_raw_os_error(code)),
            (None, code) => format!("libfabric's error {code}"),
        };
        write!(out, "{}: {cause}", self.call)
    }
}

impl FiError {
    /// A provider connects at the first operation for a peer, and `sockets` reports the lack of a
    /// descriptor for that as `ENOENT`.
    #[cold]
    fn new(call: &'static str, code: i32, packet: Option<usize>) -> Self {
        let is_at_limit = code == libc::ENOENT && ulimit::lacks_descriptors(1);
        Self { call, code, limit: is_at_limit.then_some(Reached::OpenFiles), packet }
    }
}

pub(super) type FiResult<T> = Result<T, FiError>;

/// The packet of a post, if the provider had no room for it.
type Refused = Option<Packet>;

fn check(call: &'static str, status: c_int) -> FiResult<()> {
    if status < 0 { Err(FiError::new(call, -status, None)) } else { Ok(()) }
}

/// As [`check`], for a call that sets an object up, which can take descriptors and threads.
fn check_setup(call: &'static str, status: c_int) -> FiResult<()> {
    check(call, status).map_err(|error| FiError { limit: Reached::find(), ..error })
}

/// False if the status says that the provider has no room, or nothing to report, now.
fn is_accepted(call: &'static str, status: isize) -> FiResult<bool> {
    if status == -FI_EAGAIN { Ok(false) } else { check(call, status as c_int).map(|()| true) }
}

/// An open object of libfabric. `T` starts with a `fid`. Dropping this closes the object.
struct Object<T>(*mut T);

impl<T> Object<T> {
    fn open(call: &'static str, open: impl FnOnce(*mut *mut T) -> c_int) -> FiResult<Self> {
        let mut object = null_mut();
        check_setup(call, open(&mut object)).map(|()| Self(object))
    }

    fn fid(&self) -> *mut fid {
        self.0.cast()
    }

    fn bind<U>(&self, other: &Object<U>, flags: u64) -> FiResult<()> {
        // SAFETY: both objects are open, and a provider refuses a pair that makes no sense.
        check_setup("fi_bind", unsafe {
            ((*(*self.fid()).ops).bind)(self.fid(), other.fid(), flags)
        })
    }

    fn enable(&self) -> FiResult<()> {
        let fid = self.fid();
        // SAFETY: the object is open, and this command takes no argument.
        check_setup("fi_enable", unsafe { ((*(*fid).ops).control)(fid, FI_ENABLE, null_mut()) })
    }
}

impl<T> Deref for Object<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the object is open. `T` has only its public fields, which the provider changes
        // only in calls on this object.
        unsafe { &*self.0 }
    }
}

impl<T> Drop for Object<T> {
    fn drop(&mut self) {
        // SAFETY: the object is open, and is not used again.
        unsafe { ((*(*self.fid()).ops).close)(self.fid()) };
    }
}

/// A registration of memory with the provider. Dropping this closes the registration.
pub(super) struct Registration {
    region: Object<fid_mr>,
    /// The memory itself, if it was allocated for this registration.
    _owned: Option<RawBuffer>,
}

impl Registration {
    /// What a peer must present to read or write the memory.
    pub fn key(&self) -> u64 {
        self.region.key
    }

    /// What this PE must present to use the memory as a local buffer.
    pub fn descriptor(&self) -> *mut c_void {
        self.region.mem_desc
    }
}

/// The local side of an RMA operation.
#[derive(Clone, Copy)]
pub(super) struct LocalBuffer {
    pub start: *mut u8,
    pub bytes: usize,
    /// The descriptor of a registration that covers the buffer; null if the provider needs none.
    pub descriptor: *mut c_void,
}

/// An entry of the completion queue.
pub(super) struct Completion {
    /// The packet that the provider has finished with, if the operation had one.
    pub packet: Option<Packet>,
    /// The length of a received message.
    pub bytes: usize,
    /// The completion data of a peer's write, if that is what this entry reports.
    pub data: Option<u32>,
}

/// What an operation on a peer's memory does.
#[derive(Clone, Copy)]
pub(super) enum RmaKind {
    Read,
    /// Completes when the data is in place at the target.
    Write,
    /// Completes when the source has been read. The target gets the number as completion data, once
    /// the write's data is in place.
    WriteWithData(u32),
}

/// An endpoint with the libfabric objects that it needs. The fields are declared in the order in
/// which libfabric needs them closed.
pub(super) struct RawEndpoint {
    endpoint: Object<fid_ep>,
    /// Registrations that stay open until no operation can be using them.
    pub registrations: Vec<Registration>,
    pool: RawBuffer,
    /// By index, the packets that the provider is using.
    posted: Box<[Option<Packet>]>,
    queue: Object<fid_cq>,
    wait_set: Option<Object<fid_wait>>,
    addresses: Object<fid_av>,
    domain: Object<fid_domain>,
    fabric: Object<fid_fabric>,
    pub needs: Requirements,
}

impl Drop for RawEndpoint {
    fn drop(&mut self) {
        if self.needs.must_drain {
            self.drain();
        }
        // An endpoint refuses to close while registrations are bound to it.
        if self.needs.bound_keys {
            self.registrations.clear();
        }
    }
}

/// Opens a domain, and the fabric that must outlive the domain.
fn open_domain(
    library: &Libfabric,
    Info(info): Info,
) -> FiResult<(Object<fid_fabric>, Object<fid_domain>)> {
    // SAFETY: `info` came from `fi_getinfo`, and the fabric is open when its table is used.
    unsafe {
        let fabric = Object::open("fi_fabric", |out| {
            (library.open_fabric)((*info).fabric_attr, out, null_mut())
        })?;
        let domain = Object::open("fi_domain", |out| {
            ((*fabric.ops).domain)(fabric.0, info, out, null_mut())
        })?;
        Ok((fabric, domain))
    }
}

/// Opens a domain that is never closed.
///
/// libfabric's cache of registrations rewrites the code of `munmap` and its like when the first domain
/// opens, and again when the last closes. A thread that is in one of those calls at that moment crashes.
/// While a domain stays open, the code is not rewritten again.
pub(super) fn hold_domain(library: &Libfabric, info: Info) -> FiResult<()> {
    open_domain(library, info).map(std::mem::forget)
}

impl RawEndpoint {
    /// Opens an endpoint, and returns it with its packets. The first registration is their pool's.
    pub fn open(
        library: &Libfabric,
        Info(info): Info,
        needs: Requirements,
        peers: usize,
    ) -> FiResult<(Self, Vec<Packet>)> {
        let (pool, packets) = Packet::new_pool();
        let (fabric, domain) = open_domain(library, Info(info))?;
        // SAFETY: `info` came from `fi_getinfo`, and each call is on objects that are open. Zero is
        // valid for every field of the attribute structs.
        let mut opened = unsafe {
            let ops = &*domain.ops;
            let mut table = fi_av_attr { kind: FI_AV_TABLE, count: peers, ..std::mem::zeroed() };
            let addresses = Object::open("fi_av_open", |out| {
                (ops.av_open)(domain.0, &mut table, out, null_mut())
            })?;
            let mut waiting = fi_wait_attr { wait_obj: FI_WAIT_FD, flags: 0 };
            let open_set = |out| ((*fabric.ops).wait_open)(fabric.0, &mut waiting, out);
            let wait_set =
                needs.wait_set.then(|| Object::open("fi_wait_open", open_set)).transpose()?;
            let open_queue = |wait_obj, wait_set| {
                let (size, format) = (needs.completions.unwrap_or(4 * PACKETS), FI_CQ_FORMAT_DATA);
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
            let (registrations, posted) = (Vec::new(), packets.iter().map(|_| None).collect());
            Self {
                endpoint,
                registrations,
                pool,
                posted,
                queue,
                wait_set,
                addresses,
                domain,
                fabric,
                needs,
            }
        };
        let pool = opened.register_owned(opened.pool.clone(), FI_SEND | FI_RECV | FI_WRITE)?;
        opened.registrations.push(pool);
        Ok((opened, packets))
    }

    /// The endpoint's name, padded with zeros.
    pub fn name(&self) -> FiResult<[u8; NAME_BYTES]> {
        Ok(self.name_and_length()?.0)
    }

    fn name_and_length(&self) -> FiResult<([u8; NAME_BYTES], usize)> {
        let (endpoint, mut name, mut length) = (&self.endpoint, [0; NAME_BYTES], NAME_BYTES);
        // SAFETY: the endpoint is open, and `name` has room for `length` bytes.
        let status = unsafe {
            ((*endpoint.cm).getname)(endpoint.fid(), name.as_mut_ptr().cast(), &mut length)
        };
        check("fi_getname", status).map(|()| (name, length.min(NAME_BYTES)))
    }

    /// Adds peers' names to the address vector, and returns the provider's handles for them. No
    /// connection is made yet. All names go in one call if they can, because opx copies its whole table
    /// in each call.
    pub fn insert(&self, names: &[&[u8; NAME_BYTES]]) -> FiResult<Vec<u64>> {
        let (_, length) = self.name_and_length()?;
        let is_longer = |name: &&[u8; NAME_BYTES]| name[length..].iter().any(|&byte| byte != 0);
        let (length, batch) = match self.needs.text_names || names.iter().any(is_longer) {
            true => (NAME_BYTES, 1),
            false => (length, names.len().max(1)),
        };
        let (table, mut handles) = (self.addresses.0, vec![0; names.len()]);
        for (names, handles) in names.chunks(batch).zip(handles.chunks_mut(batch)) {
            let (mut packed, count) = (vec![0_u64; names.len() * NAME_BYTES / 8], names.len());
            let places = bytemuck::cast_slice_mut::<_, u8>(&mut packed).chunks_mut(length);
            places.zip(names).for_each(|(place, name)| place.copy_from_slice(&name[..length]));
            let (packed, handles) = (packed.as_ptr().cast(), handles.as_mut_ptr());
            // SAFETY: the address vector is open, `handles` has room for `count` handles, and `packed`
            // has more bytes than `count` names of any provider.
            let added =
                unsafe { ((*(*table).ops).insert)(table, packed, count, handles, 0, null_mut()) };
            let is_short = (0..count as c_int).contains(&added);
            check("fi_av_insert", if is_short { -libc::EADDRNOTAVAIL } else { added })?;
        }
        Ok(handles)
    }

    /// Registers memory for `access`, under a random key unless the provider chooses the key.
    ///
    /// # Safety
    ///
    /// The memory outlives the registration, and it is sound for peers that have the key to do all
    /// that `access` allows.
    pub unsafe fn register(
        &self,
        start: *const u8,
        bytes: usize,
        access: u64,
    ) -> FiResult<Registration> {
        let key = super::random() >> (64 - 8 * self.needs.key_bytes.clamp(1, 8));
        let (domain, start) = (&self.domain, start.cast());
        // SAFETY: the domain is open, and the caller keeps the memory valid while it is registered.
        let region = Object::open("fi_mr_reg", |out| unsafe {
            ((*domain.mr).reg)(domain.fid(), start, bytes, access, 0, key, 0, out, null_mut())
        })?;
        if self.needs.bound_keys {
            region.bind(&self.endpoint, 0)?;
            region.enable()?;
        }
        Ok(Registration { region, _owned: None })
    }

    /// Registers a buffer for local use, and keeps it allocated while it is registered.
    pub fn register_owned(&self, buffer: RawBuffer, access: u64) -> FiResult<Registration> {
        // SAFETY: the registration keeps the memory allocated, and no peer is told its key.
        let registration = unsafe { self.register(buffer.start.cast(), buffer.bytes, access) }?;
        Ok(Registration { _owned: Some(buffer), ..registration })
    }

    /// The first `bytes` of a packet's message.
    pub fn buffer_of(&self, packet: &Packet, bytes: usize) -> LocalBuffer {
        assert!(bytes <= MESSAGE_BYTES && self.pool.packet_index(packet.context()).is_some());
        LocalBuffer { start: packet.start(), bytes, descriptor: self.registrations[0].descriptor() }
    }

    /// Holds a packet until it completes, if the call that returned `status` has posted it. If the
    /// provider had no room, returns the packet.
    fn hold(&mut self, call: &'static str, status: isize, packet: Packet) -> FiResult<Refused> {
        if !is_accepted(call, status)? {
            return Ok(Some(packet));
        }
        let index = packet.index();
        self.posted[index] = Some(packet);
        Ok(None)
    }

    /// Posts a packet for a message from any peer. Returns the packet if the provider has no room.
    pub fn receive(&mut self, packet: Packet) -> FiResult<Refused> {
        let LocalBuffer { start, bytes, descriptor } = self.buffer_of(&packet, MESSAGE_BYTES);
        let (ep, start, context) = (&self.endpoint, start.cast(), packet.context());
        // SAFETY: `hold` keeps the packet until it completes or the endpoint has closed.
        let status =
            unsafe { ((*ep.msg).recv)(ep.0, start, bytes, descriptor, FI_ADDR_UNSPEC, context) };
        self.hold("fi_recv", status, packet)
    }

    /// Sends a message of at most `needs.inject_bytes`, which is copied and has no completion.
    /// Returns false if the provider has no room.
    pub fn inject(&self, peer: u64, message: &[u8]) -> FiResult<bool> {
        let endpoint = &self.endpoint;
        // SAFETY: the endpoint is open, and the provider reads the bytes only during the call.
        is_accepted("fi_inject", unsafe {
            ((*endpoint.msg).inject)(endpoint.0, message.as_ptr().cast(), message.len(), peer)
        })
    }

    /// Sends the first `bytes` of a packet's message; the send completes when they have been read.
    /// Returns the packet if the provider has no room.
    pub fn send(&mut self, peer: u64, packet: Packet, bytes: usize) -> FiResult<Refused> {
        let mut from = self.buffer_of(&packet, bytes);
        let message = fi_msg {
            msg_iov: &libc::iovec { iov_base: from.start.cast(), iov_len: bytes },
            desc: &mut from.descriptor,
            iov_count: 1,
            addr: peer,
            context: packet.context(),
            data: 0,
        };
        let (endpoint, flags) = (&self.endpoint, FI_COMPLETION | FI_INJECT_COMPLETE);
        // SAFETY: `hold` keeps the packet until it completes or the endpoint has closed.
        let status = unsafe { ((*endpoint.msg).sendmsg)(endpoint.0, &message, flags) };
        self.hold("fi_sendmsg", status, packet)
    }

    /// Reads or writes a peer's memory at `(address, key)`, with `packet` as the operation's
    /// context. Returns the packet if the provider has no room.
    ///
    /// # Safety
    ///
    /// Until the packet completes or the endpoint closes, `local` stays valid for the provider to
    /// read, or for `RmaKind::Read` to write.
    pub unsafe fn post_rma(
        &mut self,
        kind: RmaKind,
        peer: u64,
        (addr, key): (u64, u64),
        mut local: LocalBuffer,
        packet: Packet,
    ) -> FiResult<Refused> {
        let message = fi_msg_rma {
            msg_iov: &libc::iovec { iov_base: local.start.cast(), iov_len: local.bytes },
            desc: &mut local.descriptor,
            iov_count: 1,
            addr: peer,
            rma_iov: &fi_rma_iov { addr, len: local.bytes, key },
            rma_iov_count: 1,
            context: packet.context(),
            data: if let RmaKind::WriteWithData(data) = kind { data.into() } else { 0 },
        };
        // SAFETY: the caller keeps `local` valid, and `hold` keeps the packet, until completion.
        let (name, status) = unsafe {
            let fi_ops_rma { readmsg, writemsg, .. } = *self.endpoint.rma;
            let (name, call, flags) = match kind {
                RmaKind::Read => ("fi_readmsg", readmsg, 0),
                RmaKind::Write => ("fi_writemsg", writemsg, FI_DELIVERY_COMPLETE),
                RmaKind::WriteWithData(_) => {
                    ("fi_writemsg", writemsg, FI_INJECT_COMPLETE | FI_REMOTE_CQ_DATA)
                }
            };
            (name, call(self.endpoint.0, &message, FI_COMPLETION | flags))
        };
        self.hold(name, status, packet)
    }

    /// Drives the provider, and appends up to [`COMPLETION_BATCH`] completions to `out`.
    pub fn poll(&mut self, out: &mut Vec<Completion>) -> FiResult<()> {
        let (queue, mut room) = (&self.queue, [const { MaybeUninit::uninit() }; COMPLETION_BATCH]);
        // SAFETY: libfabric initialises as many entries as it returns, and at most `room.len()`.
        // Its error entry has grown between versions, so that buffer is far larger than any.
        let entries: &[fi_cq_data_entry] = unsafe {
            let count = ((*queue.ops).read)(queue.0, room.as_mut_ptr().cast(), room.len());
            if count == -FI_EAVAIL {
                let mut room = [0_u64; 32];
                let entry = room.as_mut_ptr().cast::<fi_cq_err_entry>();
                ((*queue.ops).readerr)(queue.0, entry, 0);
                let (code, packet) =
                    ((*entry).err.abs(), self.pool.packet_index((*entry).op_context));
                return Err(FiError::new("an operation failed", code, packet));
            }
            is_accepted("fi_cq_read", count)?;
            room[..count.max(0) as usize].assume_init_ref()
        };
        for &fi_cq_data_entry { op_context, flags, len: bytes, data, .. } in entries {
            let packet =
                self.pool.packet_index(op_context).and_then(|index| self.posted[index].take());
            let is_remote = flags & (FI_REMOTE_CQ_DATA | FI_WRITE | FI_SEND) == FI_REMOTE_CQ_DATA;
            out.push(Completion { packet, bytes, data: is_remote.then_some(data as u32) });
        }
        Ok(())
    }

    /// Discards messages until none has come for a while. Peers get no replies, so they soon stop.
    ///
    /// When rxm closes a connection, it posts the buffer of any unread message to the connection that it
    /// has just freed, and crashes. Its own messages for flow control count too.
    fn drain(&mut self) {
        let (start, mut completions, mut quiet_polls) = (Instant::now(), Vec::new(), 0);
        while quiet_polls < DRAIN_POLLS && start.elapsed() < DRAIN_DEADLINE {
            if quiet_polls > 0 {
                std::thread::sleep(DRAIN_PAUSE);
            }
            let is_quiet = self.poll(&mut completions).is_ok() && completions.is_empty();
            quiet_polls = if is_quiet { quiet_polls + 1 } else { 0 };
            let packets = completions.drain(..).filter_map(|completion| completion.packet);
            packets.for_each(|packet| _ = self.receive(packet));
        }
    }

    /// A descriptor that becomes readable when there is work, if the provider has one.
    pub fn wait_fd(&self) -> Option<OwnedFd> {
        let (queue, mut descriptor): (_, c_int) = (self.queue.fid(), -1);
        // SAFETY: the queue waits on a descriptor or on nothing, so the call writes an `int` or
        // fails. The descriptor is open as long as the queue is.
        unsafe {
            let status = ((*(*queue).ops).control)(queue, FI_GETWAIT, (&raw mut descriptor).cast());
            (status == 0 && descriptor >= 0)
                .then(|| BorrowedFd::borrow_raw(descriptor).try_clone_to_owned().ok())?
        }
    }

    /// Whether it is safe to sleep on the wait descriptor, which the endpoint must have.
    pub fn can_sleep(&self) -> bool {
        let fabric = &self.fabric;
        // SAFETY: the objects are open, and the list that `trywait` gets has one queue.
        unsafe {
            match &self.wait_set {
                Some(set) => ((*set.ops).wait)(set.0, 0) == -libc::ETIMEDOUT,
                None => ((*fabric.ops).trywait)(fabric.0, &mut self.queue.fid(), 1) == 0,
            }
        }
    }
}
