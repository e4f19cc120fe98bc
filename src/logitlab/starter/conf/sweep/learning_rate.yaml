# @package _global_
# Gradient descent, from too slow to too fast.
hydra:
  sweeper:
    params:
      optimizer: gd
      optimizer.lr: 0.01,0.03,0.1,0.3,1,3
