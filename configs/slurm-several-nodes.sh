#!/bin/bash
# sbatch configs/slurm-several-nodes.sh RUN_DIRECTORY...
# Needs the mpi extra, and a results directory shared by all nodes.
#SBATCH --job-name=confclass
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=16
#SBATCH --mem-per-cpu=1G
#SBATCH --time=00:30:00
set -e

srun confclass classify --mpi "$@"
