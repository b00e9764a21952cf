"""Running jobs side by side: in local processes, or on Slurm."""
