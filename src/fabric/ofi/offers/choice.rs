//! Chooses the provider and the network interface that a job uses.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::net::IpAddr;

/// A provider on one interface.
#[derive(Clone, Debug)]
pub struct Offer {
    /// The provider's name, with any utility provider on top, as in `tcp;ofi_rxm`.
    pub provider: String,
    pub fabric: String,
    pub interface: String,
    pub address: Option<IpAddr>,
    pub subnet: Option<IpAddr>,
    /// In bits a second; zero if unknown.
    pub speed: usize,
    pub is_down: bool,
}

/// The providers that are chosen by default, best first. `net` is the `tcp` of later versions.
/// Other providers are used only on request. Among them is `psm3`, which also claims ordinary
/// Ethernet and is slow there, and whose RDMA cards `verbs` drives too. Another is `psm2`, on which
/// Windrow has never run.
const PREFERRED: [&str; 8] =
    ["cxi", "efa", "opx", "verbs;ofi_rxm", "tcp", "net", "tcp;ofi_rxm", "sockets"];

/// What a user has asked for, and what the job needs.
pub struct Criteria<'a> {
    pub provider: Option<&'a str>,
    /// One name, or several with commas between them.
    pub interface: Option<&'a str>,
    /// Whether `FI_PROVIDER` has chosen the providers already.
    pub filtered: bool,
    pub one_machine: bool,
    /// This PE's index among the PEs of its machine.
    pub local_rank: usize,
    /// Whether the card with this name is near this PE's cores.
    pub is_near: fn(&str) -> bool,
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
        // A slower RDMA card is most likely for management or storage.
        let speed = Reverse(if self.uses_sockets() { 0 } else { self.speed });
        let is_misplaced = self.is_loopback() != criteria.one_machine;
        (is_misplaced, self.is_down, preference.unwrap_or(PREFERRED.len()), address, speed)
    }
}

/// The distinct names, for a message.
pub fn list<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let names = Vec::from_iter(BTreeSet::from_iter(names));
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
        (Some(names), offer) => names.split(',').any(|name| name == offer.interface),
        // A job of one machine uses loopback, unless the user has named a provider that has no
        // loopback interface.
        (None, offer) if criteria.one_machine => {
            offer.is_loopback()
                || !interfaces.split(", ").any(|it| it == "lo")
                    && (criteria.filtered || criteria.provider.is_some())
        }
        (None, offer) => !offer.is_loopback(),
    });
    let Some(best) = fit.iter().map(|&index| offers[index]).min_by_key(|it| it.rank(criteria))
    else {
        let which = match (criteria.interface, criteria.one_machine) {
            (Some(name), _) => format!("interface {name:?}"),
            (None, true) => "loopback interface".into(),
            (None, false) => "interface to other machines".into(),
        };
        return Err(format!("libfabric has no {which} here; it has: {interfaces}"));
    };
    // Cards of other subnets may not reach the best card's, so PEs take those only if the user has
    // listed them.
    let is_alike = |offer: &Offer| {
        offer.rank(criteria) == best.rank(criteria)
            && offer.subnet == best.subnet
            && (!offer.uses_sockets() || offer.interface == best.interface)
    };
    // A card has several offers, of which the first in this order is kept.
    fit.sort_by_key(|&index| offers[index].rank(criteria));
    let mut seen = BTreeSet::new();
    fit.retain(|&index| {
        let offer = offers[index];
        offer.provider == best.provider
            && (criteria.interface.is_some() || is_alike(offer))
            && seen.insert(&offer.interface)
    });
    Ok(take_turn(&fit, |index| (criteria.is_near)(&offers[index].interface), criteria.local_rank))
}

/// The card of the PE with this local rank: PEs take turns among the cards near them, or else among all.
fn take_turn(cards: &[usize], is_near: impl Fn(usize) -> bool, local_rank: usize) -> usize {
    let near = Vec::from_iter(cards.iter().copied().filter(|&card| is_near(card)));
    let cards = if near.is_empty() { cards } else { &near };
    // Each round starts one card later, as a launcher may give a socket only every other rank.
    cards[(local_rank + local_rank / cards.len()) % cards.len()]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn offer(provider: &str, interface: &str, address: &str) -> Offer {
        let (provider, fabric, interface) = (provider.into(), String::new(), interface.into());
        let subnet = address.rsplit_once('.').and_then(|(net, _)| format!("{net}.0").parse().ok());
        let address = address.parse().ok();
        Offer { provider, fabric, interface, address, subnet, speed: 100, is_down: false }
    }

    const CLUSTER: Criteria = Criteria {
        provider: None,
        interface: None,
        filtered: false,
        one_machine: false,
        local_rank: 0,
        is_near: |_| false,
    };

    /// The cards of the PEs with these local ranks.
    fn cards(offers: &[Offer], criteria: Criteria, ranks: &[usize]) -> String {
        let card = |&local_rank: &usize| {
            let index = choose(&Vec::from_iter(offers), &Criteria { local_rank, ..criteria });
            &*offers[index.unwrap()].interface
        };
        Vec::from_iter(ranks.iter().map(card)).join(" ")
    }

    #[test]
    fn pes_take_turns_among_the_cards_near_them() {
        // cxi lists each card more than once.
        let offers = ["a", "a", "b", "b", "c", "c", "d", "d"].map(|card| offer("cxi", card, ""));
        assert_eq!(cards(&offers, CLUSTER, &[0, 1, 2, 3, 4, 5, 6, 7]), "a b c d b c d a");
        let second_socket = || Criteria { is_near: |card| card >= "c", ..CLUSTER };
        assert_eq!(cards(&offers, second_socket(), &[4, 5, 6, 7]), "c d d c");
        assert_eq!(cards(&offers, second_socket(), &[1, 3, 5, 7]), "d c d c");
    }

    #[test]
    fn a_card_that_is_slow_or_down_or_on_another_subnet_is_used_only_on_request() {
        let verbs = |card, address| offer("verbs;ofi_rxm", card, address);
        let offers = [
            Offer { speed: 25, ..verbs("slow", "10.9.0.1") },
            Offer { speed: 400, is_down: true, ..verbs("down", "10.1.0.9") },
            verbs("a", "10.1.0.1"),
            verbs("b", "10.1.0.2"),
            verbs("apart", "10.2.0.1"),
        ];
        assert_eq!(cards(&offers, CLUSTER, &[0, 1, 2, 3]), "a b b a");
        let listed = Criteria { interface: Some("slow,apart"), ..CLUSTER };
        assert_eq!(cards(&offers, listed, &[0, 1]), "apart slow");
        let ethernet = [offer("tcp", "eth0", "10.0.0.1"), offer("tcp", "eth1", "10.0.0.2")];
        assert_eq!(cards(&ethernet, CLUSTER, &[0, 1]), "eth0 eth0");
    }

    #[test]
    fn omni_path_gets_a_provider_of_its_own_before_verbs() {
        let providers = ["tcp", "psm3", "verbs;ofi_rxm", "opx", "psm2"];
        let offers = providers.map(|provider| offer(provider, provider, ""));
        let best = [5, 4, 3, 2].map(|present| cards(&offers[..present], CLUSTER, &[0]));
        assert_eq!(best, ["opx", "opx", "verbs;ofi_rxm", "tcp"]);
        assert_eq!(cards(&offers, Criteria { provider: Some("psm2"), ..CLUSTER }, &[0]), "psm2");
    }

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
        let offers =
            offers.map(|(provider, interface, address)| offer(provider, interface, address));
        let criteria = Criteria { provider, interface, one_machine, ..CLUSTER };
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
