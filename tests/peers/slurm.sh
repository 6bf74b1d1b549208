#!/usr/bin/env bash
# Starts a one-node Slurm in the current folder, launches plan.json on it, and requeues the first long task midway.
set -euo pipefail
program=${1:?usage: slurm.sh FER_AUDIT}
here=$PWD/slurm
mkdir -p "$here"/{state,spool}
export SLURM_CONF=$here/slurm.conf
port=$((20000 + $$ % 20000))
cat >"$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmctldPort=$port
SlurmdPort=$((port + 1))
SlurmUser=$(id -un)
SlurmdUser=$(id -un)
AuthType=auth/munge
AuthInfo=socket=$here/munge.socket,cred_expire=5
StateSaveLocation=$here/state
SlurmdSpoolDir=$here/spool
SlurmctldPidFile=$here/slurmctld.pid
SlurmdPidFile=$here/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SelectType=select/cons_tres
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName=node NodeHostname=$(hostname -s) NodeAddr=127.0.0.1 CPUs=2 RealMemory=4096
PartitionName=all Nodes=node Default=YES
CONF
trap 'kill $(jobs -p) 2>/dev/null; wait' EXIT

# Waits up to two minutes for a command to succeed.
await() {
  for _ in {1..2400}; do "$@" && return; sleep 0.05; done
  echo "never: $*" >&2
  tail -n 20 "$here"/*.log plan.json.slurm/*.log >&2
  return 1
}
is_idle() { [[ $(sinfo -h -o %t 2>/dev/null) == idle ]]; }
is_midway() { [[ -n $(ls .fer-audit/checkpoints 2>/dev/null) ]]; }
is_empty() { [[ -z $(squeue -h) ]]; }

mungekey --keyfile "$here/munge.key"
munged --foreground --force --key-file "$here/munge.key" --socket "$here/munge.socket" \
  --pid-file "$here/munge.pid" --seed-file "$here/munge.seed" &>"$here/munge.log" &
await test -S "$here/munge.socket"
slurmctld -D &>"$here/slurmctld.log" &
slurmd -D -N node &>"$here/slurmd.log" &
await is_idle

FER_AUDIT_CHECKPOINT_SECONDS=0 "$program" launch slurm plan.json --no-gpu --sbatch=-c2 --sbatch=--mem-per-cpu=500M
await is_midway
running=$(squeue -h --array --states=RUNNING -o %i)
# The signal that warns of the time limit, on which the task requeues itself.
scancel --batch --signal=USR1 "$running"
await is_empty
cat plan.json.slurm/*.log
