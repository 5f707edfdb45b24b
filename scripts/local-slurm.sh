#!/usr/bin/env bash
# Run a command against a throwaway one-node Slurm on loopback. Needs root and Debian's packages:
#   apt-get install slurm-wlm munge
#   scripts/local-slurm.sh .venv/bin/pytest -m slurm
# Jobs in the partition `urgent` pre-empt those in `main`.
set -euo pipefail

home=$(mktemp -d)
chmod 755 "$home"
mkdir "$home/state" "$home/spool"
export SLURM_CONF="$home/slurm.conf"
node=$(hostname -s)

cat > "$SLURM_CONF" <<CONF
ClusterName=local
SlurmctldHost=$node(127.0.0.1)
SlurmctldPort=16817
SlurmdPort=16818
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$home/munge.socket,cred_expire=10
StateSaveLocation=$home/state
SlurmdSpoolDir=$home/spool
SlurmctldPidFile=$home/slurmctld.pid
SlurmdPidFile=$home/slurmd.pid
SlurmctldLogFile=$home/slurmctld.log
SlurmdLogFile=$home/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
SchedulerParameters=sched_interval=2
KillWait=2
NodeName=$node NodeAddr=127.0.0.1 CPUs=$(nproc --all) RealMemory=8000
PartitionName=main Nodes=$node Default=YES PriorityTier=1
PartitionName=urgent Nodes=$node PriorityTier=2 PreemptMode=OFF
CONF

stop() {
  scancel --user="$(id -un)" || true
  jobs -p | xargs -r kill
  wait
  rm -rf "$home"
}
trap stop EXIT

mungekey --create --keyfile="$home/munge.key"
munged --foreground --force --socket="$home/munge.socket" --key-file="$home/munge.key" \
  --pid-file="$home/munge.pid" --seed-file="$home/munge.seed" 2> "$home/munge.log" &
sleep 1
slurmctld -D 2> /dev/null &
slurmd -D 2> /dev/null &

for _ in $(seq 30); do
  if [ "$(sinfo --noheader --partition=main --format=%T 2> /dev/null)" = idle ]; then
    "$@"
    exit
  fi
  sleep 1
done
echo "Slurm did not start:" >&2
tail "$home"/*.log >&2
exit 1
