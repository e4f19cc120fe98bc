"""The mathematics of logistic regression: arrays in, a frozen result out.

Shapes, throughout: X is (rows, columns) and y holds class numbers from 0. Logits are
(logits, rows), with one logit for two classes. The optimisers see the parameters as
(problems, size): one problem for a binary or softmax model, and one for each binary model of
one-vs-rest and one-vs-one, which advance together.
"""
