# Textbook L-BFGS.
name: lbfgs
epochs: 1000
