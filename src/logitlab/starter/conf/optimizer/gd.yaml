# Full-batch gradient descent.
name: gd
lr: 0.3
epochs: 500
