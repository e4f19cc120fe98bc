"""A sweep is planned, searched trial by trial, and concluded with a leaderboard."""
