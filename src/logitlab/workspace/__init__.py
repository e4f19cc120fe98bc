"""The project's folder: its settings, its data and its results."""
