//! The provider that a job's settings choose, and an account of all that there are.

use std::fmt::{self, Write};

use super::choice::{Offer, Wish, choose, list};
use super::endpoint::{Endpoint, Outcome};
use super::library::{Info, Libfabric, Needs};
use crate::{Error, ErrorKind, Result, Settings};

pub(in crate::fabric) fn is_installed() -> bool {
    Libfabric::get().is_ok()
}

#[derive(Clone, Copy)]
pub(in crate::fabric) struct Provider {
    library: &'static Libfabric,
    offer: &'static (Offer, Needs, Info),
}

impl Provider {
    pub fn choose(settings: &Settings, one_machine: bool) -> Result<Self> {
        let library = Libfabric::get()?;
        let filter = std::env::var("FI_PROVIDER").ok().filter(|filter| !filter.is_empty());
        let (provider, interface) = (settings.provider.as_deref(), settings.interface.as_deref());
        let wish = Wish { provider, interface, filtered: filter.is_some(), one_machine };
        let offers = Vec::from_iter(library.offers.iter().map(|(offer, ..)| offer));
        let index = choose(&offers, &wish).map_err(|cause| {
            let built_in = library
                .built_in
                .iter()
                .map(|name| &**name)
                .filter(|name| !name.starts_with("ofi_"));
            let filter =
                filter.map(|it| format!(" (FI_PROVIDER={it} picks among: {})", list(built_in)));
            Error::new(ErrorKind::Setting, cause + &filter.unwrap_or_default())
        })?;
        Ok(Self { library, offer: &library.offers[index] })
    }

    pub fn name(&self) -> &'static str {
        &self.offer.0.provider
    }

    /// Whether registered memory is taken, and pinned, all at once.
    pub fn pins(&self) -> bool {
        self.offer.1.pinned
    }

    pub(super) fn open(&self, peers: usize, completions: usize) -> Outcome<Endpoint> {
        Endpoint::open(self.library, (self.offer.2, self.offer.1), peers, completions)
    }
}

impl fmt::Display for Provider {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Offer { provider, interface, address, .. } = &self.offer.0;
        write!(out, "{provider} on {interface}")?;
        address.map_or(Ok(()), |address| write!(out, " ({address})"))
    }
}

/// Says, for people to read, which libfabric this machine has, its providers and their interfaces,
/// and which of them a job with these settings would use.
///
/// It fails if libfabric cannot be loaded; then only jobs of one machine can run.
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
        let _ = writeln!(
            text,
            "{job}: {}",
            choice.map_or_else(|cause| cause.to_string(), |it| it.to_string())
        );
    }
    Ok(text)
}
