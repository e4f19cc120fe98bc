"""This package writes a model as one SQL query, which gives the answers of `logitlab predict`.

`scores.py` is the way in. `numbers.py`, `dates.py` and `labels.py` read the cells, `steps.py` makes
the logits, and `probabilities.py` the probabilities. The other files are the tools of these.
"""
