"""The stages, and the three ways to run them: under DVC, in one process, and as a sweep."""
