#!/bin/bash
# One task for each run, all into one results directory; then the study:
#   job=$(sbatch --parsable --array=1-20 configs/slurm-job-array.sh sweep/R*)
#   sbatch --dependency=afterok:$job --wrap "confclass report"
# To split one run instead, give one quoted glob for each k-point: "run/*.k01.*" "run/*.k02.*" ...
#SBATCH --job-name=confclass
#SBATCH --cpus-per-task=2
#SBATCH --mem-per-cpu=1G
#SBATCH --time=00:30:00
set -e

confclass classify "${!SLURM_ARRAY_TASK_ID}"
