"""A dataset and settings become a fitted model: splits, the penalty and the fit."""
