#!/usr/bin/env bash
# Written by `fer-audit launch slurm`. A fit is saved as it goes, so a task that is requeued resumes.
#SBATCH --requeue
#SBATCH --signal=B:USR1@60
#SBATCH --open-mode=append

# Takes the most restarts after which it still tries.
requeue() {
  ((${SLURM_RESTART_COUNT:-0} < $1)) && scontrol requeue "${SLURM_ARRAY_JOB_ID}_${SLURM_ARRAY_TASK_ID}"
}
# Slurm itself requeues on pre-emption. This signal warns of the time limit.
trap 'kill $!; requeue 100' USR1

WORK &
wait $!
code=$?
# 4 is unfinished work, such as after a full disk. Bad input is not worth another try.
((code == 4)) && requeue 5
exit "$code"
