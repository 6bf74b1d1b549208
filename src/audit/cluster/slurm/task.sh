#!/usr/bin/env bash
# Written by `fer-audit launch slurm`. A fit is saved as it goes, so a task that is requeued resumes.
#SBATCH --requeue
#SBATCH --signal=B:USR1@60
#SBATCH --open-mode=append

job=${SLURM_ARRAY_JOB_ID}_${SLURM_ARRAY_TASK_ID}
# Takes a cause, and the most times to go back into the queue for it. Slurm's own count includes pre-emptions, so it
# serves only where this one cannot be written.
requeue() {
  local earlier=${SLURM_RESTART_COUNT:-0}
  echo "$1" >>"$job.requeued" && earlier=$(($(grep -c "^$1$" "$job.requeued") - 1))
  ((earlier < $2)) && scontrol requeue "$job"
}
# Slurm itself requeues on pre-emption. This signal warns of the time limit.
trap 'kill $!; requeue time 100' USR1

WORK &
wait $!
code=$?
# 4 is unfinished work, such as after a full disk. Bad input is not worth another try.
((code == 4)) && requeue unfinished 5
exit "$code"
