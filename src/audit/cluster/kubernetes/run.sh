#!/usr/bin/env bash
# Written by `fer-audit launch kubernetes`. It runs the Jobs beside it, and fails if one of them does.
# Its arguments go to each call of kubectl, as in `bash run.sh --namespace audits`.
set -euo pipefail
here=$(dirname "$0")
kubectl=(kubectl "$@")

# Waits for a Job to end either way. `kubectl wait` can wait for only one of the two.
await() {
  local state polls=0 errors=0
  while true; do
    if state=$("${kubectl[@]}" get "$1" --ignore-not-found \
      --output 'jsonpath={.kind} {.status.conditions[?(@.status=="True")].type}'); then
      errors=0
    elif ((++errors < 30)); then
      state=unknown
    else
      echo "$1 cannot be watched; it goes on, and \`fer-audit status\` tells how far it is" >&2
      exit 4
    fi
    case $state in
      *Complete*) echo "$1 is complete"; return 0 ;;
      *Failed*) echo "$1 has failed; \`fer-audit status\` and \`kubectl logs $1\` tell why" >&2; return 1 ;;
      '') echo "$1 was deleted" >&2; return 1 ;;
    esac
    sleep $((++polls < 30 ? 1 : 10))
  done
}

# Starts the Jobs in these files together, and waits for them all.
run() {
  local file job jobs=() code=0
  for file; do
    job=$("${kubectl[@]}" create --filename "$here/$file" --output name)
    echo "$job has started"
    jobs+=("$job")
  done
  for job in "${jobs[@]}"; do await "$job" || code=1; done
  ((code == 0)) || exit "$code"
}

# A Job cannot be changed or run again, so this plan's earlier ones make way. A task that is stopped resumes.
"${kubectl[@]}" delete jobs --selector fer-audit/launch=LAUNCH --ignore-not-found
