"""Which runs are due, and where they run: here, or on Slurm."""
