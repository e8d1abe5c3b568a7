"""The results directory, metrics, statistics and verdicts."""
