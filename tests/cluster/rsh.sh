#!/bin/sh
# rsh.sh HOST WORDS...: runs a shell command on a machine that network.sh made, with a hostname and a
# /dev/shm of its own.
host=$1
shift
exec ip netns exec "$host" unshare --uts sh -ec "
    hostname $host
    mount -t tmpfs tmpfs /dev/shm
    exec $*"
