"""From a file to a typed table, and from the table to a design matrix and folds."""
