"""What scripts/check_slurm runs."""
