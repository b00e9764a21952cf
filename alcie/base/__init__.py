"""What every package may use: settings, files, logs, timing, and finding a user's own code."""
