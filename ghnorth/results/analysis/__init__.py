"""Statistics, verdicts, rankings and the leaderboard."""
