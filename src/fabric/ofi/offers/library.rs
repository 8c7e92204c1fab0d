//! Loads libfabric, once for the process, and asks what it offers.
#![allow(unsafe_code)]

use std::ffi::{c_char, c_int};
use std::mem::MaybeUninit;
use std::net::IpAddr;
use std::ptr;
use std::sync::OnceLock;

use super::choice::Offer;
use super::{cards, variables};
use crate::fabric::foreign::{Library, text};
use crate::fabric::ofi::sys::*;
use crate::{Error, ErrorKind, Result, ulimit};

/// Many Cray systems have no later version.
const OLDEST_VERSION: (u32, u32) = (1, 15);
/// The version of the API to ask for, unless the library is older. Below 1.18, efa only emulates RMA
/// on its older cards.
const API_VERSION: (u32, u32) = (1, 18);
/// cxi's default since libfabric 2. Its hardware queues cannot grow, and incoming messages fill them too.
const CXI_COMPLETIONS: usize = 128 << 10;
/// Longer transfers go in pieces, so that a ping does not wait behind one until the timeout.
const MOST_PIECE_BYTES: usize = 1 << 20;
/// Fewer free descriptors than this are too few to open an endpoint anyway.
const LOADING_DESCRIPTORS: usize = 4;
/// Tests set this variable to get the most demanding provider; see `Requirements::strict`.
const STRICT_VARIABLE: &str = "WINDROW_TEST_STRICT_PROVIDER";

type GetInfo = unsafe extern "C" fn(
    u32,
    *const c_char,
    *const c_char,
    u64,
    *const fi_info,
    *mut *mut fi_info,
) -> c_int;
pub type OpenFabric =
    unsafe extern "C" fn(*mut fi_fabric_attr, *mut *mut fid_fabric, *mut u8) -> c_int;

/// One of libfabric's descriptions of an endpoint. After loading, it is never changed or freed.
#[derive(Clone, Copy)]
pub struct Info(pub *mut fi_info);

// SAFETY: the description is never freed, and belongs to no thread.
unsafe impl Send for Info {}
// SAFETY: the description is only read after loading.
unsafe impl Sync for Info {}

/// Whether an operation must give the descriptor of its local buffer's registration.
#[derive(Clone, Copy, PartialEq)]
pub enum Descriptors {
    Unused,
    /// Without a descriptor, the provider copies the buffer, or registers it through a cache.
    Optional,
    Required,
}

/// What a provider requires of its user, and its limits.
#[derive(Clone, Copy)]
pub struct Requirements {
    pub descriptors: Descriptors,
    /// RMA names memory by its virtual address, not by its offset in a registration.
    pub virtual_addresses: bool,
    /// Registered pages are pinned, and must not be replaced.
    pub pinned: bool,
    /// Whether to give a region huge pages before it is registered, as none can be made afterwards.
    pub huge_pages: bool,
    /// Registrations must be bound to the endpoint.
    pub bound_keys: bool,
    pub key_bytes: usize,
    /// Whether a write can carry four bytes to its target's completion queue. In an offer, this is
    /// only what the provider claims.
    pub write_data: bool,
    pub inject_bytes: usize,
    pub most_bytes: usize,
    /// Whether to sleep on a wait set, because the provider's `fi_trywait` never resets its
    /// descriptor.
    pub wait_set: bool,
    /// The most receives that can be posted.
    pub receives: usize,
    /// The size of the completion queue of an endpoint that serves peers, if their traffic counts
    /// against that size. Zero leaves the size to the provider's own setting.
    pub completions: Option<usize>,
    /// Whether an endpoint must have read all that has arrived before it closes.
    pub must_drain: bool,
    /// Whether the names of endpoints are strings, and so differ in length.
    pub text_names: bool,
}

impl Requirements {
    /// The requirements of the most demanding network card, as far as a software provider can
    /// imitate them.
    fn strict(self) -> Self {
        Self {
            descriptors: Descriptors::Required,
            pinned: true,
            // A software provider commits no page that the program leaves untouched.
            huge_pages: false,
            write_data: false,
            inject_bytes: 0,
            most_bytes: 4000,
            receives: 4,
            ..self
        }
    }
}

pub struct Libfabric {
    pub version: (u32, u32),
    pub open_fabric: OpenFabric,
    /// Every kind of endpoint that has what Windrow needs, in libfabric's order.
    pub offers: Vec<(Offer, Requirements, Info)>,
    /// Every provider in this build of libfabric, even one that finds no hardware or that
    /// `FI_PROVIDER` hides.
    pub built_in: Vec<String>,
    /// The addresses of libfabric's other lists, which are never freed, so that a leak checker can
    /// reach them.
    _kept: Vec<usize>,
}

impl Libfabric {
    /// The first call loads the library, and sizes its queues for a job of `pes`.
    pub fn get(pes: usize) -> Result<&'static Self> {
        static LOADED: OnceLock<std::result::Result<Libfabric, String>> = OnceLock::new();
        // Short of descriptors, libfabric seems to be missing or to have no provider.
        if LOADED.get().is_none() && ulimit::lacks_descriptors(LOADING_DESCRIPTORS) {
            let message = format!("cannot load libfabric; {}", ulimit::open_files());
            return Err(Error::new(ErrorKind::Setting, message));
        }
        let load = || match cards::has_verbs() {
            true => variables::tuning_rxm(pes, Self::load),
            false => Self::load(),
        };
        LOADED.get_or_init(|| keeping_signal_handlers(load)).as_ref().map_err(|cause| {
            let message = format!(
                "this job needs libfabric 1.15 or later, which cannot be loaded ({cause}); install it \
                 (Debian, Ubuntu: libfabric1; RHEL, conda-forge: libfabric) or add it to LD_LIBRARY_PATH"
            );
            Error::new(ErrorKind::Setting, message)
        })
    }

    fn load() -> std::result::Result<Self, String> {
        // SAFETY: each function is given the version and type that it has in libfabric's ABI 1.3.
        // `fi_getinfo` and `fi_dupinfo` return null or complete lists, which are never freed.
        unsafe {
            let library = Library::open(c"libfabric.so.1", libc::RTLD_LOCAL)?;
            let version: unsafe extern "C" fn() -> u32 =
                library.function(c"fi_version", Some(c"FABRIC_1.0"))?;
            let version = (version() >> 16, version() & 0xffff);
            if version < OLDEST_VERSION {
                return Err(format!("found version {}.{}", version.0, version.1));
            }
            let open_fabric = library.function(c"fi_fabric", Some(c"FABRIC_1.1"))?;
            let get_info: GetInfo = library.function(c"fi_getinfo", Some(c"FABRIC_1.3"))?;
            let new_info: unsafe extern "C" fn(*const fi_info) -> *mut fi_info =
                library.function(c"fi_dupinfo", Some(c"FABRIC_1.3"))?;
            let (major, minor) = version.min(API_VERSION);
            let mut kept = Vec::new();
            let mut list = |flags, hints: *const fi_info| {
                let mut first = ptr::null_mut();
                get_info(major << 16 | minor, ptr::null(), ptr::null(), flags, hints, &mut first);
                kept.extend([hints.addr(), first.addr()]);
                Vec::from_iter(std::iter::successors(first.as_mut(), |info| info.next.as_mut()))
            };
            let provider = |info: &fi_info| text((*info.fabric_attr).prov_name);

            let strict = std::env::var_os(STRICT_VARIABLE).is_some();
            let hints = new_info(ptr::null()).as_mut().ok_or("out of memory")?;
            fill_hints(hints, strict);
            let mut infos = list(0, hints);
            if infos.extract_if(.., |info| provider(info) == "efa").count() > 0 {
                narrow_hints_for_efa(hints);
                infos.extend(list(0, hints).into_iter().filter(|info| provider(info) == "efa"));
            }
            let offers = infos.into_iter().map(|info| {
                // Each operation passes its own completion flags, and efa would add these to all of
                // them.
                info.tx_attr.op_flags = 0;
                let (offer, mut needs) = describe(info);
                needs.wait_set = version.0 == 1 && matches!(&*offer.provider, "net" | "tcp");
                (offer, if strict { needs.strict() } else { needs }, Info(info))
            });
            let offers = offers.collect();
            let built_in = list(FI_PROV_ATTR_ONLY, ptr::null());
            let built_in = built_in.iter().map(|info| provider(info)).collect();
            Ok(Self { version, open_fabric, offers, built_in, _kept: kept })
        }
    }
}

/// Asks for no more than every provider has, and accepts all that verbs, efa and cxi require.
fn fill_hints(hints: &mut fi_info, strict: bool) {
    hints.caps = FI_MSG | FI_RMA;
    hints.mode = FI_CONTEXT | FI_CONTEXT2 | FI_RX_CQ_DATA;
    hints.ep_attr.kind = FI_EP_RDM;
    hints.tx_attr.op_flags = FI_DELIVERY_COMPLETE;
    let domain = &mut *hints.domain_attr;
    domain.threading = FI_THREAD_DOMAIN;
    domain.data_progress = FI_PROGRESS_MANUAL;
    domain.resource_mgmt = FI_RM_ENABLED;
    domain.mr_mode = match strict {
        true => FI_MR_BASIC,
        false => FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT,
    };
}

/// efa takes every mode that it is offered. With `FI_MR_LOCAL` it turns its cache of registrations
/// off. Unless asked for remote peers alone it also opens the `shm` provider, which limits the PEs of a
/// machine and has no wait descriptor; efa still reaches local peers, through the card. Other
/// providers get neither hint: verbs needs the mode, and opx could not reach local peers.
fn narrow_hints_for_efa(hints: &mut fi_info) {
    hints.caps |= FI_REMOTE_COMM;
    hints.domain_attr.mr_mode &= !FI_MR_LOCAL;
}

/// Reads what a description offers and requires.
///
/// # Safety
///
/// `info` came from `fi_getinfo`, and its pointers are unchanged.
unsafe fn describe(info: &fi_info) -> (Offer, Requirements) {
    // SAFETY: `fi_getinfo` sets `fabric_attr`, its names are null or C strings, a socket address is
    // as long as its family says, and `nic` and its `link_attr` are null or complete.
    unsafe {
        let (domain, fabric) = (&*info.domain_attr, &*info.fabric_attr);
        let is_socket = (FI_SOCKADDR..=FI_SOCKADDR_IN6).contains(&info.addr_format);
        let socket = info.src_addr.cast::<libc::sockaddr>().as_ref().filter(|_| is_socket);
        let (v4, v6): (*mut libc::sockaddr_in, *mut libc::sockaddr_in6) =
            (info.src_addr.cast(), info.src_addr.cast());
        let address = socket.and_then(|socket| match socket.sa_family.into() {
            libc::AF_INET => Some(IpAddr::from((*v4).sin_addr.s_addr.to_ne_bytes())),
            libc::AF_INET6 => Some(IpAddr::from((*v6).sin6_addr.s6_addr)),
            _ => None,
        });
        let link = info.nic.as_ref().and_then(|nic| nic.link_attr.as_ref());
        let offer = Offer {
            provider: text(fabric.prov_name),
            fabric: text(fabric.name),
            interface: text(domain.name),
            address,
            subnet: address.map(cards::subnet),
            speed: link.map_or(0, |link| link.speed),
            is_down: link.is_some_and(|link| link.state == FI_LINK_DOWN),
        };
        let asks = |bit: c_int| domain.mr_mode & bit != 0;
        let pinned = asks(FI_MR_ALLOCATED | FI_MR_BASIC);
        let cxi_completions =
            || std::env::var_os("FI_CXI_DEFAULT_CQ_SIZE").map_or(CXI_COMPLETIONS, |_| 0);
        let needs = Requirements {
            descriptors: match asks(FI_MR_LOCAL) {
                true => Descriptors::Required,
                false if offer.provider == "efa" => Descriptors::Optional,
                false => Descriptors::Unused,
            },
            virtual_addresses: asks(FI_MR_VIRT_ADDR | FI_MR_BASIC),
            pinned,
            huge_pages: pinned,
            bound_keys: asks(FI_MR_ENDPOINT),
            key_bytes: domain.mr_key_size,
            write_data: domain.cq_data_size >= 4,
            inject_bytes: info.tx_attr.inject_size,
            most_bytes: info.ep_attr.max_msg_size.min(MOST_PIECE_BYTES),
            wait_set: false,
            receives: info.rx_attr.size,
            completions: (offer.provider == "cxi").then(cxi_completions),
            must_drain: offer.provider == "verbs;ofi_rxm",
            text_names: info.addr_format == FI_ADDR_STR,
        };
        (offer, needs)
    }
}

/// Runs `load`, and restores the signal handlers afterwards. Some builds of libfabric link to
/// libraries that take over signals as they load.
fn keeping_signal_handlers<R>(load: impl FnOnce() -> R) -> R {
    let signals =
        [libc::SIGINT, libc::SIGILL, libc::SIGABRT, libc::SIGBUS, libc::SIGSEGV, libc::SIGTERM];
    // Returns a signal's present action, and installs `saved` if that is given.
    let exchange = |signal, saved: Option<&MaybeUninit<libc::sigaction>>| {
        let (new, mut old) =
            (saved.map_or(ptr::null(), MaybeUninit::as_ptr), MaybeUninit::zeroed());
        // SAFETY: `old` is writable, and `new` is null or an action that this process had before.
        unsafe { libc::sigaction(signal, new, old.as_mut_ptr()) };
        old
    };
    let saved = signals.map(|signal| (signal, exchange(signal, None)));
    let loaded = load();
    saved.iter().for_each(|(signal, action)| _ = exchange(*signal, Some(action)));
    loaded
}
