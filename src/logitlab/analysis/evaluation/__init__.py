"""This package measures how good a model is, and gathers the measurements in an `Assessment`."""
