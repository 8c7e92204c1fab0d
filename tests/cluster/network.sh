#!/bin/sh
# Makes three machines, 10.0.0.1 to 10.0.0.3, on one bridge. Each is a network namespace named after
# its address. Run this only in user, network and mount namespaces of its own, with a /run of its own.
set -eu
ip link add name switch up type bridge
for number in 1 2 3; do
    host=10.0.0.$number
    ip netns add $host
    ip link add name port$number up master switch type veth peer name eth0 netns $host
    ip -n $host address add $host/24 dev eth0
    ip -n $host link set eth0 up
    ip -n $host link set lo up
done
# libfabric offers only the interfaces that are running, which comes a moment after they are up.
for number in 1 2 3; do
    until ip -n 10.0.0.$number link show eth0 | grep -q 'state UP'; do sleep 0.01; done
done
