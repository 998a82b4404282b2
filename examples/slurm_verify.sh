#!/bin/bash
# Verifies a remote's cases as a Slurm array, each task with a store of its own.
# usage: sbatch --array=1-4 slurm_verify.sh REMOTE
#SBATCH --job-name=verify
set -euo pipefail

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export MODELREPO_DB=$scratch/models.db
modelrepo pull "$1"
modelrepo verify --shard "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT" \
    --junit "verify-$SLURM_ARRAY_TASK_ID.xml"
