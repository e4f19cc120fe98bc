# One split: `share` of the rows are kept for scoring.
name: holdout
