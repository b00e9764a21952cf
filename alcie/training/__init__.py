"""One run: its steps, the loop over domains, the schedule, the optimiser and checkpoints."""
