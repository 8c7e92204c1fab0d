//! The provider that a job's settings choose, and a description of all providers for users.

use std::fmt::{self, Write};

use super::offers::cards;
use super::offers::choice::{Criteria, Offer, choose, list};
use super::offers::library::{Info, Libfabric, Requirements};
use super::packet::Packet;
use super::raw_endpoint::{FiError, FiResult, RawEndpoint};
use crate::fabric::NetworkInfo;
use crate::fabric::memory::meter;
use crate::{Error, ErrorKind, Result, Settings};

/// The pools of buffers that `ofi_rxm` fills when an endpoint opens and first sends.
/// `tests/command/memory.rs` checks this figure against the pages that a job holds.
const RXM_ENDPOINT_BYTES: usize = 96 << 20;

pub(in crate::fabric) fn is_installed() -> bool {
    Libfabric::get().is_ok()
}

#[derive(Clone, Copy)]
pub(in crate::fabric) struct Provider {
    library: &'static Libfabric,
    offer: &'static (Offer, Requirements, Info),
}

impl Provider {
    pub fn choose(settings: &Settings, one_machine: bool) -> Result<Self> {
        let library = Libfabric::get()?;
        let filter = std::env::var("FI_PROVIDER").ok().filter(|filter| !filter.is_empty());
        let (provider, interface) = (settings.provider.as_deref(), settings.interface.as_deref());
        let criteria = Criteria { provider, interface, filtered: filter.is_some(), one_machine };
        let offers = Vec::from_iter(library.offers.iter().map(|(offer, ..)| offer));
        let index = choose(&offers, &criteria).map_err(|cause| {
            let names = library.built_in.iter().map(String::as_str);
            let built_in = list(names.filter(|name| !name.starts_with("ofi_")));
            let filter = filter.map(|it| format!(" (FI_PROVIDER={it} picks among: {built_in})"));
            Error::new(ErrorKind::Setting, cause + &filter.unwrap_or_default())
        })?;
        Ok(Self { library, offer: &library.offers[index] })
    }

    pub fn name(&self) -> &'static str {
        &self.offer.0.provider
    }

    pub(super) fn info(&self) -> NetworkInfo {
        let offer = &self.offer.0;
        NetworkInfo {
            provider: offer.provider.clone(),
            interface: offer.interface.clone(),
            idle_cards: if offer.uses_sockets() { cards::active() } else { Vec::new() },
        }
    }

    /// Whether registering memory commits and pins all of it at once.
    pub fn pins(&self) -> bool {
        self.offer.1.pinned
    }

    /// The error for an endpoint that cannot be opened.
    pub(super) fn error(self, cause: FiError) -> Error {
        let hint =
            "; if memory cannot be registered, raise `ulimit -l` or lower SHMEM_SYMMETRIC_SIZE";
        let hint = if self.pins() { hint } else { "" };
        Error::new(ErrorKind::Network, format!("cannot use libfabric's {self}: {cause}{hint}"))
    }

    pub(super) fn open(&self, peers: usize) -> FiResult<(RawEndpoint, Vec<Packet>)> {
        if self.name().ends_with("ofi_rxm") {
            meter::expect_foreign(RXM_ENDPOINT_BYTES);
        }
        RawEndpoint::open(self.library, self.offer.2, self.offer.1, peers)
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
    let library = Libfabric::get()?;
    let (major, minor) = library.version;
    let mut text = format!("libfabric {major}.{minor}\n\n{:16} interfaces\n", "provider");
    let offers = || library.offers.iter().map(|(offer, ..)| offer);
    for provider in std::collections::BTreeSet::from_iter(offers().map(|offer| &offer.provider)) {
        let own = offers().filter(|offer| offer.provider == *provider);
        let _ = writeln!(text, "{provider:16} {}", list(own.map(|offer| &*offer.interface)));
    }
    for (one_machine, job) in [(true, "\nWithin one machine"), (false, "Between machines")] {
        let choice = Provider::choose(settings, one_machine);
        let choice = choice.map_or_else(|cause| cause.to_string(), |it| it.to_string());
        let _ = writeln!(text, "{job}: {choice}");
    }
    Ok(text)
}
