"""A sweep's trials, and the leaderboard that ranks them."""
