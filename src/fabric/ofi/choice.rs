//! Which provider and interface a job uses.

use std::net::IpAddr;

/// A provider on one interface.
#[derive(Clone, Debug)]
pub(super) struct Offer {
    /// With any layer on top, as in `tcp;ofi_rxm`.
    pub provider: String,
    pub fabric: String,
    pub interface: String,
    pub address: Option<IpAddr>,
}

/// Best first. `net` is the `tcp` of later versions. Others are used only if they are asked for, as
/// some of them also claim ordinary Ethernet, and are slow on it.
const PREFERRED: [&str; 8] =
    ["cxi", "efa", "verbs;ofi_rxm", "opx", "tcp", "net", "tcp;ofi_rxm", "sockets"];

/// What a user has asked for, and what the job needs.
pub(super) struct Wish<'a> {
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

    fn is_called(&self, name: &str) -> bool {
        let core = self.provider.split(';').next().unwrap_or_default();
        [&self.provider, core].iter().any(|own| own.eq_ignore_ascii_case(name))
    }

    /// Lower is better.
    fn rank(&self, wish: &Wish) -> impl Ord + use<> {
        let preference = PREFERRED.iter().position(|&name| name == self.provider);
        let address = match self.address {
            Some(IpAddr::V6(address)) => 1 + u8::from(address.is_unicast_link_local()),
            _ => 0,
        };
        (self.is_loopback() != wish.one_machine, preference.unwrap_or(PREFERRED.len()), address)
    }
}

/// The distinct names, for a message.
pub(super) fn list<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let names = Vec::from_iter(std::collections::BTreeSet::from_iter(names));
    if names.is_empty() { "none".into() } else { names.join(", ") }
}

/// The index of the best offer, or why none will do.
pub(super) fn choose(offers: &[&Offer], wish: &Wish) -> Result<usize, String> {
    // efa-direct has neither the order nor the sizes of messages that plain efa has.
    let mut fit =
        Vec::from_iter((0..offers.len()).filter(|&index| offers[index].fabric != "efa-direct"));
    let providers = list(fit.iter().map(|&index| &*offers[index].provider));
    fit.retain(|&index| match wish.provider {
        Some(name) => offers[index].is_called(name),
        None => wish.filtered || PREFERRED.contains(&&*offers[index].provider),
    });
    if fit.is_empty() {
        let which =
            wish.provider.map_or("that is chosen by default".into(), |name| format!("{name:?}"));
        return Err(format!("libfabric has no provider {which} here; it has: {providers}"));
    }
    let interfaces = list(fit.iter().map(|&index| &*offers[index].interface));
    fit.retain(|&index| match (wish.interface, offers[index]) {
        (Some(name), offer) => offer.interface == name,
        // A job of one machine stays off the network unless a card was asked for by name.
        (None, offer) if wish.one_machine => {
            offer.is_loopback()
                || !interfaces.split(", ").any(|it| it == "lo")
                    && (wish.filtered || wish.provider.is_some())
        }
        (None, offer) => !offer.is_loopback(),
    });
    fit.into_iter().min_by_key(|&index| offers[index].rank(wish)).ok_or_else(|| {
        let which = match (wish.interface, wish.one_machine) {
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
        let wish = Wish { provider, interface, filtered: false, one_machine };
        let name = |it: &Offer| format!("{} {}", it.provider, it.address.unwrap());
        choose(&offers.each_ref(), &wish).map_or_else(|cause| cause, |index| name(&offers[index]))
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
        assert!(
            chosen(Some("tpc"), None, true)
                .ends_with("net, psm3, tcp;ofi_rxm, verbs;ofi_rxd, verbs;ofi_rxm")
        );
        assert!(
            chosen(Some("net"), Some("eth9"), true).ends_with("\"eth9\" here; it has: eth0, lo")
        );
    }
}
