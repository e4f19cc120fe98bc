"""This package looks after the project's folder: its settings, its data and its results."""
