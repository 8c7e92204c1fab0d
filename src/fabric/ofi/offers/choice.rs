//! Chooses the provider and the network interface that a job uses.

use std::net::IpAddr;

/// A provider on one interface.
#[derive(Clone, Debug)]
pub struct Offer {
    /// The provider's name, with any utility provider on top, as in `tcp;ofi_rxm`.
    pub provider: String,
    pub fabric: String,
    pub interface: String,
    pub address: Option<IpAddr>,
}

/// The providers that are chosen by default, best first. `net` is the `tcp` of later versions.
/// Other providers are used only on request, as some of them also claim ordinary Ethernet, and are
/// slow on it.
const PREFERRED: [&str; 8] =
    ["cxi", "efa", "verbs;ofi_rxm", "opx", "tcp", "net", "tcp;ofi_rxm", "sockets"];

/// What a user has asked for, and what the job needs.
pub struct Criteria<'a> {
    pub provider: Option<&'a str>,
    pub interface: Option<&'a str>,
    /// Whether `FI_PROVIDER` has chosen the providers already.
    pub filtered: bool,
    pub one_machine: bool,
}

impl Offer {
    fn is_loopback(&self) -> bool {
        self.address.is_some_and(|address| address.is_loopback())
    }

    /// Whether the traffic goes through the kernel's sockets, and not straight to an RDMA card.
    pub fn uses_sockets(&self) -> bool {
        ["tcp", "net", "sockets", "udp"].iter().any(|name| self.is_called(name))
    }

    fn is_called(&self, name: &str) -> bool {
        let core = self.provider.split(';').next().unwrap_or_default();
        [&self.provider, core].iter().any(|own| own.eq_ignore_ascii_case(name))
    }

    /// The offer's sort key; lower is better.
    fn rank(&self, criteria: &Criteria) -> impl Ord + use<> {
        let preference = PREFERRED.iter().position(|&name| name == self.provider);
        let address = match self.address {
            Some(IpAddr::V6(address)) => 1 + u8::from(address.is_unicast_link_local()),
            _ => 0,
        };
        (self.is_loopback() != criteria.one_machine, preference.unwrap_or(PREFERRED.len()), address)
    }
}

/// The distinct names, for a message.
pub fn list<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let names = Vec::from_iter(std::collections::BTreeSet::from_iter(names));
    if names.is_empty() { "none".into() } else { names.join(", ") }
}

/// The index of the best offer, or a message that says why no offer fits.
pub fn choose(offers: &[&Offer], criteria: &Criteria) -> Result<usize, String> {
    // efa-direct has neither the message ordering nor the message sizes of plain efa.
    let mut fit =
        Vec::from_iter((0..offers.len()).filter(|&index| offers[index].fabric != "efa-direct"));
    let providers = list(fit.iter().map(|&index| &*offers[index].provider));
    fit.retain(|&index| match criteria.provider {
        Some(name) => offers[index].is_called(name),
        None => criteria.filtered || PREFERRED.contains(&&*offers[index].provider),
    });
    if fit.is_empty() {
        let which = criteria
            .provider
            .map_or("that is chosen by default".into(), |name| format!("{name:?}"));
        return Err(format!("libfabric has no provider {which} here; it has: {providers}"));
    }
    let interfaces = list(fit.iter().map(|&index| &*offers[index].interface));
    fit.retain(|&index| match (criteria.interface, offers[index]) {
        (Some(name), offer) => offer.interface == name,
        // A job of one machine uses loopback, unless the user has named a provider that has no
        // loopback interface.
        (None, offer) if criteria.one_machine => {
            offer.is_loopback()
                || !interfaces.split(", ").any(|it| it == "lo")
                    && (criteria.filtered || criteria.provider.is_some())
        }
        (None, offer) => !offer.is_loopback(),
    });
    fit.into_iter().min_by_key(|&index| offers[index].rank(criteria)).ok_or_else(|| {
        let which = match (criteria.interface, criteria.one_machine) {
            (Some(name), _) => format!("interface {name:?}"),
            (None, true) => "loopback interface".into(),
            (None, false) => "interface to other machines".into(),
        };
        format!("libfabric has no {which} here; it has: {interfaces}")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(provider: Option<&str>, interface: Option<&str>, one_machine: bool) -> String {
        let offers = [
            ("psm3", "eth0", "10.0.0.1"),
            ("tcp;ofi_rxm", "eth0", "10.0.0.1"),
            ("tcp;ofi_rxm", "lo", "127.0.0.1"),
            ("net", "eth0", "fe80::1"),
            ("net", "lo", "::1"),
            ("net", "eth0", "10.0.0.1"),
            ("net", "lo", "127.0.0.1"),
            ("verbs;ofi_rxd", "mlx0", ""),
            ("verbs;ofi_rxm", "mlx0", "10.1.0.1"),
        ];
        let offers = offers.map(|(provider, interface, address)| Offer {
            provider: provider.into(),
            fabric: String::new(),
            interface: interface.into(),
            address: address.parse().ok(),
        });
        let criteria = Criteria { provider, interface, filtered: false, one_machine };
        let name = |it: &Offer| format!("{} {}", it.provider, it.address.unwrap());
        choose(&offers.each_ref(), &criteria)
            .map_or_else(|cause| cause, |index| name(&offers[index]))
    }

    #[test]
    fn a_cluster_gets_its_fastest_network_and_one_machine_gets_loopback() {
        assert_eq!(chosen(None, None, false), "verbs;ofi_rxm 10.1.0.1");
        assert_eq!(chosen(None, None, true), "net 127.0.0.1");
        assert_eq!(chosen(Some("TCP"), None, true), "tcp;ofi_rxm 127.0.0.1");
        assert_eq!(chosen(Some("verbs"), None, true), "verbs;ofi_rxm 10.1.0.1");
        assert_eq!(chosen(None, Some("eth0"), false), "net 10.0.0.1");
    }

    #[test]
    fn a_wrong_name_lists_the_right_ones() {
        let providers = "net, psm3, tcp;ofi_rxm, verbs;ofi_rxd, verbs;ofi_rxm";
        assert!(chosen(Some("tpc"), None, true).ends_with(providers));
        let interfaces = "\"eth9\" here; it has: eth0, lo";
        assert!(chosen(Some("net"), Some("eth9"), true).ends_with(interfaces));
    }
}
