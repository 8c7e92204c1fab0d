//! Sets the environment variables that `verbs;ofi_rxm` needs, unless the user has set them. rxm takes
//! these settings in no other way, and reads them once, as libfabric starts.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Mutex, PoisonError};

/// Whether all connections share their receive buffers. Windrow leaves this off: verbs then has no flow
/// control, and reports a write's completion data as if it were a message.
const SHARED_RECEIVES: &str = "FI_OFI_RXM_USE_SRX";
/// How many buffers are posted: in all if connections share them, and otherwise for each.
const RECEIVES: &str = "FI_OFI_RXM_MSG_RX_SIZE";
const BUFFER_BYTES: &str = "FI_OFI_RXM_BUFFER_SIZE";
/// rxm gives the card's completion queue 128 entries for each of this many peers.
const UNIVERSE: &str = "FI_UNIVERSE_SIZE";

/// libfabric's default of 1,024 peers needs a longer queue than some cards have. A process keeps the
/// size for its later jobs, so a small job leaves room for a larger one.
const UNIVERSE_RANGE: (usize, usize) = (128, 1024);
/// The receive buffers of a connection, in place of rxm's 128. They hold the four buffers and the four
/// credits of a conveyor's link, and those of 64 connections fit rxm's first pool of 1,024.
const CONNECTION_RECEIVES: usize = 12;
/// The send queue of a connection: 128 requests of up to 512 bytes.
const CONNECTION_BYTES: usize = 64 << 10;

/// The addresses of the lists that `replace` has published, so that a leak checker can reach them.
static LISTS: Mutex<Vec<usize>> = Mutex::new(Vec::new());

unsafe extern "C" {
    static mut environ: *mut *mut c_char;
}

fn shares_receives() -> bool {
    let value = std::env::var(SHARED_RECEIVES).unwrap_or_default().to_ascii_lowercase();
    matches!(&*value, "1" | "true" | "yes" | "on")
}

/// The memory that `verbs;ofi_rxm` pins for each peer to which a PE is connected.
pub fn rxm_peer_bytes() -> usize {
    let number = |name, default| {
        std::env::var(name).ok().and_then(|text| text.parse::<usize>().ok()).unwrap_or(default)
    };
    let buffers = if shares_receives() { 0 } else { number(RECEIVES, CONNECTION_RECEIVES) };
    buffers.saturating_mul(number(BUFFER_BYTES, 16 << 10)).saturating_add(CONNECTION_BYTES)
}

/// Runs `load`, which starts libfabric for a job of `pes`, with rxm's variables set. They are removed
/// again, so that no child process takes them for the user's.
pub fn tuning_rxm<R>(pes: usize, load: impl FnOnce() -> R) -> R {
    let mut added = vec![(UNIVERSE, pes.clamp(UNIVERSE_RANGE.0, UNIVERSE_RANGE.1))];
    added.extend((!shares_receives()).then_some((RECEIVES, CONNECTION_RECEIVES)));
    added.retain(|(name, _)| std::env::var_os(name).is_none());
    added.iter().for_each(|&(name, value)| replace(name, Some(value)));
    let loaded = load();
    added.iter().for_each(|(name, _)| replace(name, None));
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
