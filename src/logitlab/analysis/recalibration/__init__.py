"""This package refits a frozen model's intercept and slope, and assesses the model that results."""
