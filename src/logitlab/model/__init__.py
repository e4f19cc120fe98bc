"""This is the mathematics of logistic regression. It takes arrays and gives frozen results.

To see how a model is trained, read five files in this order:

    losses.py                        z = Xw + b, p = sigmoid(z), and the log-loss
    likelihoods/binomial.py          the loss of each row, and its slope p - y
    objective.py                     the mean loss, its gradient X'(p - y) / n, and the penalty
    optimizers/gradient_descent.py   the step
    strategies.py                    a model for each class or pair, and the threshold

`training.py` runs the steps and says how they ended. Whatever is in `fast/` only saves time.

Shapes, throughout: X is (rows, columns), and y holds class numbers from 0. Logits are
(logits, rows), with one logit for two classes. `beta` is (logits, 1 + columns) in the units of X,
with the intercept b before the coefficients w. `theta` is the same on the standardised scale, as
one flat vector.
"""
