"""This package turns typed columns into the terms of a design matrix.

`step.py` states the protocol, `steps/` holds one step a file, and `recipe.py` runs them in order.
"""
