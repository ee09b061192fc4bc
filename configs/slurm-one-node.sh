#!/bin/bash
# sbatch configs/slurm-one-node.sh RUN_DIRECTORY...
#SBATCH --job-name=confclass
#SBATCH --nodes=1
#SBATCH --cpus-per-task=16
#SBATCH --mem-per-cpu=1G
#SBATCH --time=01:00:00
set -e

# It uses the job's cores. After a timeout, submit it again to resume.
confclass classify "$@"
confclass report
