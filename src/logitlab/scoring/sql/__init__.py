"""This package writes a model as one SQL query, which gives the answers of `logitlab predict`.

`scores.py` is the way in. `numbers.py`, `dates.py` and `categories.py` read the cells, and
`steps.py` makes the logits. The other files are the tools of these.
"""
