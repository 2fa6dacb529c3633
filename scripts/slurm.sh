#!/usr/bin/env bash
# Run a command beside a one-node Slurm of its own: sudo scripts/slurm.sh pytest -m slurm
# Needs root, and Debian's slurmctld, slurmd, slurm-client, munge and iproute2. Everything runs in a network
# namespace that has only loopback, and is gone when the command ends.
set -euo pipefail

if [[ -z "${IN_SLURM_NAMESPACE:-}" ]]; then
    IN_SLURM_NAMESPACE=1 exec unshare --net --uts "$0" "$@"
fi
hostname localhost
ip link set lo up
ip address add 127.0.0.2/8 dev lo  # without a second address, glibc resolves no name to IPv4

home=$(mktemp -d)
daemons=()
stop() {
    scancel --user="$(id -un)" 2>/dev/null || true
    kill "${daemons[@]}" 2>/dev/null || true
    wait
    rm -rf "$home"
}
trap stop EXIT
chmod 755 "$home"
mkdir "$home/state" "$home/spool"

export SLURM_CONF="$home/slurm.conf"
cat > "$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket=$home/munge.socket
StateSaveLocation=$home/state
SlurmdSpoolDir=$home/spool
SlurmctldPidFile=$home/slurmctld.pid
SlurmdPidFile=$home/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=2
ReturnToService=2
KillWait=2
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2
PartitionName=main Nodes=localhost Default=YES State=UP
CONF

(umask 077 && head -c 1024 /dev/urandom > "$home/munge.key")
munged --foreground --force --key-file="$home/munge.key" --socket="$home/munge.socket" \
    --pid-file="$home/munged.pid" --seed-file="$home/munge.seed" &> "$home/munged.log" &
daemons+=($!)
for _ in $(seq 50); do [[ -S "$home/munge.socket" ]] || sleep 0.1; done
for daemon in slurmctld slurmd; do
    "$daemon" -D &> "$home/$daemon.log" &
    daemons+=($!)
done

for _ in $(seq 30); do
    if [[ "$(sinfo --noheader --format=%t 2>/dev/null)" == idle ]]; then
        "$@"
        exit
    fi
    sleep 1
done
echo "Slurm did not start:" >&2
tail "$home"/*.log >&2
exit 1
