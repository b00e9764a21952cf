"""The parameters' schema and loading, and from them each run's settings."""
