//! Loads libfabric, once for the process, and asks what it offers.
#![allow(unsafe_code)]

use std::ffi::{c_char, c_int};
use std::mem::MaybeUninit;
use std::net::IpAddr;
use std::ptr;
use std::sync::OnceLock;

use super::choice::Offer;
use super::sys::*;
use crate::fabric::foreign::{Library, text};
use crate::{Error, ErrorKind, Result};

const API_VERSION: u32 = 1 << 16 | 17;
/// Longer transfers go in pieces, so that a ping does not wait behind one until the timeout.
const MOST_PIECE_BYTES: usize = 1 << 20;
/// Set by tests, to be given the least that a provider may give: see `Needs::strict`.
const STRICT_VARIABLE: &str = "WINDROW_TEST_STRICT_PROVIDER";

type GetInfo = unsafe extern "C" fn(
    u32,
    *const c_char,
    *const c_char,
    u64,
    *const fi_info,
    *mut *mut fi_info,
) -> c_int;
pub(super) type OpenFabric =
    unsafe extern "C" fn(*mut fi_fabric_attr, *mut *mut fid_fabric, *mut u8) -> c_int;

/// One of libfabric's descriptions of an endpoint. Once listed, it is never changed or freed.
#[derive(Clone, Copy)]
pub(super) struct Info(pub *mut fi_info);

// SAFETY: it is only read.
unsafe impl Send for Info {}
// SAFETY: as above.
unsafe impl Sync for Info {}

/// What a provider asks of its user, and its limits.
#[derive(Clone, Copy)]
pub(super) struct Needs {
    /// Local buffers must be registered.
    pub local_keys: bool,
    /// Peers name memory by its address, not its offset.
    pub virtual_addresses: bool,
    /// Registered pages are pinned, and must not be replaced.
    pub pinned: bool,
    /// Registrations must be bound to the endpoint.
    pub bound_keys: bool,
    pub key_bytes: usize,
    /// Whether a write can carry four bytes to its target's completion queue.
    pub write_data: bool,
    pub inject_bytes: usize,
    pub most_bytes: usize,
    /// Only a wait set turns the alarm off, as `fi_trywait` does nothing.
    pub wait_set: bool,
    /// The most receives that can be posted.
    pub receives: usize,
}

impl Needs {
    /// What the most demanding card might need, as far as a software provider can be made to play
    /// it.
    fn strict(self) -> Self {
        Self {
            local_keys: true,
            pinned: true,
            write_data: false,
            inject_bytes: 0,
            most_bytes: 4000,
            receives: 4,
            ..self
        }
    }
}

pub(super) struct Libfabric {
    pub version: (u32, u32),
    pub open_fabric: OpenFabric,
    /// Every endpoint that has what is needed, in libfabric's order.
    pub offers: Vec<(Offer, Needs, Info)>,
    /// Every provider of this build, even one that finds no card or that `FI_PROVIDER` hides.
    pub built_in: Vec<String>,
    /// libfabric's memory is never freed. This keeps the rest of it in sight of a leak checker.
    _kept: [usize; 2],
}

impl Libfabric {
    pub fn get() -> Result<&'static Self> {
        static LOADED: OnceLock<std::result::Result<Libfabric, String>> = OnceLock::new();
        LOADED.get_or_init(|| keeping_signal_handlers(Self::load)).as_ref().map_err(|cause| {
            let message = format!(
                "this job needs libfabric 1.17 or later, which cannot be loaded ({cause}); install it \
                 (Debian, Ubuntu: libfabric1; RHEL, conda-forge: libfabric) or add it to LD_LIBRARY_PATH"
            );
            Error::new(ErrorKind::Setting, message)
        })
    }

    fn load() -> std::result::Result<Self, String> {
        // SAFETY: the names, versions and types are those of libfabric's ABI 1.3, and its lists are
        // followed as it documents them.
        unsafe {
            let library = Library::open(c"libfabric.so.1", libc::RTLD_LOCAL)?;
            let version: unsafe extern "C" fn() -> u32 =
                library.function(c"fi_version", Some(c"FABRIC_1.0"))?;
            let version = (version() >> 16, version() & 0xffff);
            if version < (1, 17) {
                return Err(format!("found version {}.{}", version.0, version.1));
            }
            let open_fabric = library.function(c"fi_fabric", Some(c"FABRIC_1.1"))?;
            let get_info: GetInfo = library.function(c"fi_getinfo", Some(c"FABRIC_1.3"))?;
            let new_info: unsafe extern "C" fn(*const fi_info) -> *mut fi_info =
                library.function(c"fi_dupinfo", Some(c"FABRIC_1.3"))?;
            let list = |flags, hints| {
                let mut first = ptr::null_mut();
                get_info(API_VERSION, ptr::null(), ptr::null(), flags, hints, &mut first);
                std::iter::successors(first.as_mut(), |info| info.next.as_mut())
            };

            let strict = std::env::var_os(STRICT_VARIABLE).is_some();
            let hints = new_info(ptr::null()).as_mut().ok_or("out of memory")?;
            ask(hints, strict);
            let offers = list(0, hints).map(|info| {
                // Each operation says how it completes, and efa would add this to all of them.
                (*info.tx_attr).op_flags = 0;
                let (offer, mut needs) = describe(info);
                needs.wait_set = version.0 == 1 && matches!(&*offer.provider, "net" | "tcp");
                (offer, if strict { needs.strict() } else { needs }, Info(info))
            });
            let offers = offers.collect();
            let mut built_in = list(FI_PROV_ATTR_ONLY, ptr::null()).peekable();
            let _kept = [Some(&hints), built_in.peek()]
                .map(|it| it.map_or(0, |it| ptr::from_ref(*it).addr()));
            let built_in = built_in.map(|info| text((*info.fabric_attr).prov_name)).collect();
            Ok(Self { version, open_fabric, offers, built_in, _kept })
        }
    }
}

/// Asks for no more than every provider has, and agrees to all that verbs, efa and cxi ask.
///
/// # Safety
///
/// `hints` came from `fi_dupinfo`.
unsafe fn ask(hints: &mut fi_info, strict: bool) {
    hints.caps = FI_MSG | FI_RMA;
    hints.mode = FI_CONTEXT | FI_CONTEXT2 | FI_RX_CQ_DATA;
    // SAFETY: the caller's terms.
    let (domain, endpoint, sending) =
        unsafe { (&mut *hints.domain_attr, &mut *hints.ep_attr, &mut *hints.tx_attr) };
    endpoint.kind = FI_EP_RDM;
    sending.op_flags = FI_DELIVERY_COMPLETE;
    domain.threading = FI_THREAD_DOMAIN;
    domain.data_progress = FI_PROGRESS_MANUAL;
    domain.resource_mgmt = FI_RM_ENABLED;
    domain.mr_mode = match strict {
        true => FI_MR_BASIC,
        false => FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT,
    };
}

/// # Safety
///
/// `info` came from `fi_getinfo`.
unsafe fn describe(info: &fi_info) -> (Offer, Needs) {
    // SAFETY: the caller's terms. A socket address is as long as its family says.
    unsafe {
        let (domain, fabric) = (&*info.domain_attr, &*info.fabric_attr);
        let is_socket = (FI_SOCKADDR..=FI_SOCKADDR_IN6).contains(&info.addr_format);
        let socket = info.src_addr.cast::<libc::sockaddr>().as_ref().filter(|_| is_socket);
        let address = socket.and_then(|socket| match socket.sa_family.into() {
            libc::AF_INET => Some(IpAddr::from(
                (*info.src_addr.cast::<libc::sockaddr_in>()).sin_addr.s_addr.to_ne_bytes(),
            )),
            libc::AF_INET6 => {
                Some((*info.src_addr.cast::<libc::sockaddr_in6>()).sin6_addr.s6_addr.into())
            }
            _ => None,
        });
        let offer = Offer {
            provider: text(fabric.prov_name),
            fabric: text(fabric.name),
            interface: text(domain.name),
            address,
        };
        let asks = |bit: c_int| domain.mr_mode & bit != 0;
        let needs = Needs {
            local_keys: asks(FI_MR_LOCAL),
            virtual_addresses: asks(FI_MR_VIRT_ADDR | FI_MR_BASIC),
            pinned: asks(FI_MR_ALLOCATED | FI_MR_BASIC),
            bound_keys: asks(FI_MR_ENDPOINT),
            key_bytes: domain.mr_key_size,
            // cxi states a size, but refuses the flag on `fi_writemsg`.
            write_data: domain.cq_data_size >= 4 && offer.provider != "cxi",
            inject_bytes: (*info.tx_attr).inject_size,
            most_bytes: (*info.ep_attr).max_msg_size.min(MOST_PIECE_BYTES),
            wait_set: false,
            receives: (*info.rx_attr).size,
        };
        (offer, needs)
    }
}

/// Libraries that some builds of libfabric link to take over signals as they load.
fn keeping_signal_handlers<R>(load: impl FnOnce() -> R) -> R {
    let signals =
        [libc::SIGINT, libc::SIGILL, libc::SIGABRT, libc::SIGBUS, libc::SIGSEGV, libc::SIGTERM];
    let saved = signals.map(|signal| {
        let mut action = MaybeUninit::zeroed();
        // SAFETY: this only reads the action.
        unsafe { libc::sigaction(signal, ptr::null(), action.as_mut_ptr()) };
        (signal, action)
    });
    let loaded = load();
    for (signal, action) in saved {
        // SAFETY: it is the action that the process had.
        unsafe { libc::sigaction(signal, action.as_ptr(), ptr::null_mut()) };
    }
    loaded
}
