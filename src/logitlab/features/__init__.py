"""The steps that turn typed columns into the terms of a design matrix."""
