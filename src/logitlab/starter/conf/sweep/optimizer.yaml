# @package _global_
# Every optimiser on the same objective.
hydra:
  sweeper:
    params:
      optimizer: auto,newton,lbfgs,gd,sgd,adam
