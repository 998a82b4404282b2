#!/bin/bash
# Verifies a remote's cases as a Slurm array, each task with a store of its own.
# usage: sbatch --array=1-4 slurm_verify.sh REMOTE [SHARDS]
# The tasks share all the cases, whatever their ids. With SHARDS, task I does shard I of that many,
# as when one is run again.
#SBATCH --job-name=verify
set -euo pipefail

id=${SLURM_ARRAY_TASK_ID:?submit this with sbatch --array}
if (($# > 1)); then
    shard=$id shards=$2
else
    step=${SLURM_ARRAY_TASK_STEP:-1} shards=$SLURM_ARRAY_TASK_COUNT
    shard=$(((id - SLURM_ARRAY_TASK_MIN) / step + 1))
    if ((SLURM_ARRAY_TASK_MIN + (shards - 1) * step != SLURM_ARRAY_TASK_MAX)); then
        echo "the tasks' ids are not evenly spaced; give the number of shards after the remote" >&2
        exit 2
    fi
fi

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export MODELREPO_DB=$scratch/models.db
modelrepo pull "$1"

status=0
modelrepo verify --shard "$shard/$shards" --junit "verify-$shard.xml" 2>"$scratch/errors" || status=$?
cat "$scratch/errors" >&2
# There are cases, but fewer than tasks, so the other tasks have them all.
if ((status == 2)) && grep -q '^modelrepo: nothing to verify in shard' "$scratch/errors"; then
    echo '<testsuites tests="0" failures="0"/>' >"verify-$shard.xml"
    status=0
fi
exit $status
