# Mini-batch gradient descent with momentum.
name: sgd
lr: 0.03
schedule: cosine
