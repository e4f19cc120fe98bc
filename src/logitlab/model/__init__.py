"""This is the mathematics of logistic regression. It takes arrays and gives frozen results.

Shapes, throughout: X is (rows, columns) and y holds class numbers from 0. Logits are
(logits, rows), with one logit for two classes. The optimisers see the parameters as
(problems, size): one problem for a binary or softmax model, and one for each binary model of
one-vs-rest and one-vs-one, which advance together.

To read it, start with `losses`, then `families` (a likelihood each) and `strategies` (classes to
models). `objective` adds a penalty to the loss, and `training` runs one of the `optimizers` on
it. `rows` and `kernels` only make the sums fast.
"""
