//! Sets the environment variables that `verbs;ofi_rxm` needs, unless the user has set them. rxm takes
//! these settings in no other way, and reads most of them once, as libfabric starts.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Mutex, PoisonError};

/// Whether all connections share their receive buffers. If not, each connection pins its own.
const SHARED_RECEIVES: &str = "FI_OFI_RXM_USE_SRX";
/// How many buffers are posted: in all if connections share them, and otherwise for each.
const RECEIVES: &str = "FI_OFI_RXM_MSG_RX_SIZE";
const BUFFER_BYTES: &str = "FI_OFI_RXM_BUFFER_SIZE";
/// rxm gives the card's completion queue 128 entries for each of this many peers.
const UNIVERSE: &str = "FI_UNIVERSE_SIZE";

/// libfabric's default of 1,024 peers needs a longer queue than some cards have. A process keeps the
/// size for its later jobs, so a small job leaves room for a larger one.
const UNIVERSE_RANGE: (usize, usize) = (128, 1024);
/// rxm allocates buffers 1,024 at a time. Its default for shared buffers is 4,096, or 66 MiB.
const SHARED_BUFFERS: usize = 1024;
/// The send queue of a connection: 128 requests of up to 512 bytes.
const CONNECTION_BYTES: usize = 64 << 10;

/// The addresses of the lists that `replace` has published, so that a leak checker can reach them.
static LISTS: Mutex<Vec<usize>> = Mutex::new(Vec::new());

unsafe extern "C" {
    static mut environ: *mut *mut c_char;
}

fn is_set(name: &str) -> bool {
    std::env::var_os(name).is_some()
}

fn shares_receives() -> bool {
    let value = std::env::var(SHARED_RECEIVES).unwrap_or_default().to_ascii_lowercase();
    !matches!(&*value, "0" | "false" | "no" | "off")
}

/// The memory that `verbs;ofi_rxm` pins for each peer to which a PE is connected.
pub fn rxm_peer_bytes() -> usize {
    let number = |name, default| {
        std::env::var(name).ok().and_then(|text| text.parse::<usize>().ok()).unwrap_or(default)
    };
    let buffers = if shares_receives() { 0 } else { number(RECEIVES, 128) };
    buffers.saturating_mul(number(BUFFER_BYTES, 16 << 10)).saturating_add(CONNECTION_BYTES)
}

/// Runs `load`, which starts libfabric for a job of `pes`, with rxm's variables set.
///
/// The variables for receive buffers stay set, because rxm reads one of them for each endpoint. The
/// size of the universe does not, because a child process could belong to a larger job.
pub fn tuning_rxm<R>(pes: usize, load: impl FnOnce() -> R) -> R {
    let adds_universe = !is_set(UNIVERSE);
    let wanted = [
        (SHARED_RECEIVES, Some(1)),
        (RECEIVES, shares_receives().then_some(SHARED_BUFFERS)),
        (UNIVERSE, Some(pes.clamp(UNIVERSE_RANGE.0, UNIVERSE_RANGE.1))),
    ];
    for (name, value) in wanted.into_iter().filter(|(name, _)| !is_set(name)) {
        value.inspect(|&value| replace(name, Some(value)));
    }
    let loaded = load();
    if adds_universe {
        replace(UNIVERSE, None);
    }
    loaded
}

/// Sets or removes a variable. `setenv` may free the list of variables while another thread's `getenv`
/// reads that list. So this publishes a new list with one store, and frees nothing.
fn replace(name: &str, value: Option<usize>) {
    let prefix = format!("{name}=");
    // SAFETY: `environ` is an aligned pointer that lasts as long as the process.
    let current = unsafe { AtomicPtr::from_ptr(&raw mut environ) };
    let (old, mut new) = (current.load(Acquire), Vec::new());
    // SAFETY: `environ` is null, or a list of C strings that ends with a null pointer. A program may
    // change that list only while no other thread can be reading variables, as libfabric does here.
    unsafe {
        let entries = (0..).map_while(|index| old.as_ref().map(|_| *old.add(index)));
        let is_other =
            |&entry: &*mut c_char| !CStr::from_ptr(entry).to_bytes().starts_with(prefix.as_bytes());
        new.extend(entries.take_while(|entry| !entry.is_null()).filter(is_other));
    }
    let entry = value.map(|value| CString::new(format!("{prefix}{value}")).expect("has no NUL"));
    new.extend(entry.map(CString::into_raw));
    new.push(std::ptr::null_mut());
    let list = new.leak().as_mut_ptr();
    LISTS.lock().unwrap_or_else(PoisonError::into_inner).push(list.addr());
    current.store(list, Release);
}
