//! The provider that a job's settings choose, and a description of all providers for users.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Write};
use std::sync::{Mutex, PoisonError};

use super::offers::choice::{Criteria, Offer, choose, list};
use super::offers::library::{Info, Libfabric, Requirements};
use super::offers::{cards, variables};
use super::packet::Packet;
use super::raw_endpoint::{FiError, FiResult, RawEndpoint, hold_domain};
use super::trial;
use crate::error::print_diagnostic;
use crate::fabric::NetworkInfo;
use crate::fabric::memory::meter;
use crate::{Error, ErrorKind, Result, Settings};

/// The pools of buffers that `ofi_rxm` fills when an endpoint opens and first sends.
/// `tests/command/memory.rs` checks this figure against the pages that a job holds.
const RXM_ENDPOINT_BYTES: usize = 96 << 20;

/// By name, whether each provider that this process has used delivers a write's completion data.
static PREPARED: Mutex<BTreeMap<&str, bool>> = Mutex::new(BTreeMap::new());

/// Whether libfabric can be loaded, for a job of `pes`.
pub(in crate::fabric) fn is_installed(pes: usize) -> bool {
    Libfabric::get(pes).is_ok()
}

/// The memory that a provider pins for each peer to which a PE is connected. Only `verbs` has both
/// connections and pinned memory.
pub(crate) fn peer_bytes(provider: &str) -> usize {
    let is_verbs = ["verbs", "verbs;ofi_rxm"].iter().any(|it| it.eq_ignore_ascii_case(provider));
    if is_verbs { variables::rxm_peer_bytes() } else { 0 }
}

/// The value of `FI_PROVIDER`, by which libfabric hides providers.
fn filter() -> Option<String> {
    std::env::var("FI_PROVIDER").ok().filter(|filter| !filter.is_empty())
}

#[derive(Clone, Copy)]
pub(in crate::fabric) struct Provider {
    library: &'static Libfabric,
    offer: &'static (Offer, Requirements, Info),
}

impl Provider {
    /// Chooses for one PE of a job of `pes`. `local_ranks` has the ranks on that PE's machine, unless
    /// the job has only that machine. The calling thread is bound to its cores already.
    pub fn choose_for(
        settings: &Settings,
        (rank, pes): (usize, usize),
        local_ranks: Option<&[usize]>,
    ) -> Result<Self> {
        let local_rank = local_ranks.map_or(rank, |ranks| ranks.partition_point(|&it| it < rank));
        let chosen =
            Self::choose(Libfabric::get(pes)?, settings, local_ranks.is_none(), local_rank)?;
        let is_default = settings.provider.is_none() && settings.interface.is_none();
        if rank == 0 && local_ranks.is_some() && is_default && filter().is_none() {
            chosen.warn_of_idle_cards();
        }
        Ok(chosen)
    }

    fn choose(
        library: &'static Libfabric,
        settings: &Settings,
        one_machine: bool,
        local_rank: usize,
    ) -> Result<Self> {
        let (provider, interface) = (settings.provider.as_deref(), settings.interface.as_deref());
        let (filtered, is_near) = (filter().is_some(), cards::is_near);
        let criteria = Criteria { provider, interface, filtered, one_machine, local_rank, is_near };
        let offers = Vec::from_iter(library.offers.iter().map(|(offer, ..)| offer));
        let index = choose(&offers, &criteria).map_err(|cause| {
            let names = library.built_in.iter().map(String::as_str);
            let built_in = list(names.filter(|name| !name.starts_with("ofi_")));
            let filter = filter().map(|it| format!(" (FI_PROVIDER={it} picks among: {built_in})"));
            Error::new(ErrorKind::Setting, cause + &filter.unwrap_or_default())
        })?;
        Ok(Self { library, offer: &library.offers[index] })
    }

    pub fn name(&self) -> &'static str {
        &self.offer.0.provider
    }

    fn idle_cards(&self) -> Vec<String> {
        if self.offer.0.uses_sockets() { cards::active() } else { Vec::new() }
    }

    fn warn_of_idle_cards(&self) {
        let cards = self.idle_cards().join(", ");
        if !cards.is_empty() {
            let message = format_args!(
                "this job uses {self}, because libfabric has no usable provider for the RDMA card {cards}; \
                 FI_LOG_LEVEL=info shows why, and WINDROW_PROVIDER='{}' silences this",
                self.name()
            );
            print_diagnostic("warning", message);
        }
    }

    pub(super) fn info(&self) -> NetworkInfo {
        NetworkInfo {
            provider: self.name().into(),
            interface: self.offer.0.interface.clone(),
            idle_cards: self.idle_cards(),
            writes_carry_data: self.prepare().unwrap_or(false),
        }
    }

    /// Whether registering memory commits and pins all of it at once.
    pub fn pins(&self) -> bool {
        self.offer.1.pinned
    }

    /// The error for an endpoint that cannot be opened.
    pub(super) fn error(self, cause: FiError) -> Error {
        let hint = match (cause.call, cause.code) {
            ("fi_enable", libc::EINVAL) if self.name() == "verbs;ofi_rxm" => {
                "; if the card has no completion queue of that length, lower FI_UNIVERSE_SIZE"
            }
            ("fi_mr_reg", _) | (_, libc::ENOMEM | libc::EPERM) if self.pins() => {
                "; if memory cannot be registered, raise `ulimit -l` or lower SHMEM_SYMMETRIC_SIZE"
            }
            _ => "",
        };
        Error::new(ErrorKind::Network, format!("cannot use libfabric's {self}: {cause}{hint}"))
    }

    /// Readies the provider, once for the process, and returns whether its writes carry data.
    fn prepare(&self) -> FiResult<bool> {
        let (ref offer, needs, info) = *self.offer;
        let mut prepared = PREPARED.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&write_data) = prepared.get(self.name()) {
            return Ok(write_data);
        } else if !offer.uses_sockets() {
            hold_domain(self.library, info)?;
        }
        // The trial has an endpoint of its own, which a failed operation may disable.
        let write_data = needs.write_data && {
            let needs = Requirements { completions: None, ..needs };
            let (endpoint, packets) = RawEndpoint::open(self.library, info, needs, 1)?;
            trial::delivers_write_data(endpoint, packets)
        };
        prepared.insert(self.name(), write_data);
        Ok(write_data)
    }

    /// Opens an endpoint for a job of `peers`. Only a PE's primary endpoint serves their requests.
    pub(super) fn open(
        &self,
        peers: usize,
        is_primary: bool,
    ) -> FiResult<(RawEndpoint, Vec<Packet>)> {
        if self.name().ends_with("ofi_rxm") {
            meter::expect_foreign(RXM_ENDPOINT_BYTES);
        }
        let (_, needs, info) = *self.offer;
        let completions = needs.completions.filter(|_| is_primary);
        let needs = Requirements { write_data: self.prepare()?, completions, ..needs };
        RawEndpoint::open(self.library, info, needs, peers)
    }
}

impl fmt::Display for Provider {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Offer { provider, interface, address, .. } = &self.offer.0;
        write!(out, "{provider} on {interface}")?;
        address.map_or(Ok(()), |address| write!(out, " ({address})"))
    }
}

/// Describes, for people to read, this machine's libfabric: its version, its providers and their
/// interfaces, and which of them a job with these settings would use.
///
/// Fails if libfabric cannot be loaded; then only jobs of one machine can run.
///
/// ```
/// match windrow::describe_network(&windrow::Settings::default()) {
///     Ok(text) => assert!(text.contains("provider")),
///     Err(cause) => assert!(cause.to_string().contains("libfabric")),
/// }
/// ```
pub fn describe_network(settings: &Settings) -> Result<String> {
    let library = Libfabric::get(settings.pes().unwrap_or(1))?;
    let (major, minor) = library.version;
    let mut text = format!("libfabric {major}.{minor}\n\n{:16} interfaces\n", "provider");
    let offers = || library.offers.iter().map(|(offer, ..)| offer);
    for provider in BTreeSet::from_iter(offers().map(|offer| &offer.provider)) {
        let own = offers().filter(|offer| offer.provider == *provider);
        let _ = writeln!(text, "{provider:16} {}", list(own.map(|offer| &*offer.interface)));
    }
    for (one_machine, job) in [(true, "\nWithin one machine"), (false, "Between machines")] {
        let choice = Provider::choose(library, settings, one_machine, 0);
        let choice = choice.map_or_else(|cause| cause.to_string(), |it| it.to_string());
        let _ = writeln!(text, "{job}: {choice}");
    }
    if let cards @ [_, ..] = &cards::active()[..] {
        let _ = writeln!(text, "Active RDMA cards: {}", cards.join(", "));
    }
    Ok(text)
}
