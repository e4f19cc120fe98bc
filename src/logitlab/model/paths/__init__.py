"""A path fits one model at a series of strengths, and starts each fit from those before it.

`search` decides which strengths are tried. `ridge` and `lasso` make the fits, and `row_space`
makes a ridge cheap where there are more columns than rows.
"""
