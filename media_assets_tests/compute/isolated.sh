#!/bin/sh
# Runs a command in Linux namespaces of its own, with loopback as the only network and /etc/hosts as the only source
# of names, so that nothing in Ray can reach or be reached from outside.
exec unshare --map-root-user --net --mount sh -ec '
    PATH="$PATH:/usr/sbin:/sbin" ip link set lo up
    names=$(mktemp)
    echo "hosts: files" > "$names"
    mount --bind "$names" /etc/nsswitch.conf
    rm "$names"
    exec "$@"
' sh "$@"
