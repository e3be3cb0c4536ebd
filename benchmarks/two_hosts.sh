#!/usr/bin/env bash
# Trains over TCP between two network namespaces, and compares the files with one process's.
# Then, for each rate given (such as 10gbit), it limits the wire to that and times overlap.py.
# It needs root, iproute2, and trainkit and MPICH's mpiexec on the path.
set -euo pipefail
here=$(realpath "$(dirname "$0")")
work=$(mktemp -d)
trap 'ip netns del trainkit-a; ip netns del trainkit-b; rm -rf "$work"' EXIT
cd "$work"

ip netns add trainkit-a
ip netns add trainkit-b
ip link add wire netns trainkit-a type veth peer name wire netns trainkit-b
for host in a:1 b:2; do
  ip -n "trainkit-${host%:*}" address add "10.77.0.${host#*:}/24" dev wire
  ip -n "trainkit-${host%:*}" link set wire up
  ip -n "trainkit-${host%:*}" link set lo up
done

apart() { mpiexec -n 1 ip netns exec trainkit-a "$@" : -n 1 ip netns exec trainkit-b "$@"; }

fit=(trainkit fit "$here/../recipes/demo.yaml" fit.micro_batch_size=16 precision=mixed_float16 --threads 1 --stop-after 10)
"${fit[@]}" --out alone
export MPIR_CVAR_NOLOCAL=1 FI_PROVIDER=tcp FI_TCP_IFACE=wire UCX_TLS=tcp UCX_NET_DEVICES=wire # no shared memory
TRAINKIT_OVERLAP=1 apart "${fit[@]}" --out apart # as between machines, which these two's one host name hides

sent=$(ip netns exec trainkit-a cat /sys/class/net/wire/statistics/tx_bytes)
((sent > 10000000)) || { echo "Only $sent bytes crossed the wire."; exit 1; }
cmp alone/checkpoints/last.safetensors apart/checkpoints/last.safetensors
echo "The same bytes, with $sent bytes sent over TCP by rank 0."

for rate in "$@"; do
  for host in a b; do
    ip netns exec "trainkit-$host" tc qdisc replace dev wire root tbf rate "$rate" burst 1mb latency 50ms
  done
  echo -n "At $rate, "
  apart python "$here/overlap.py"
done
