# @package _global_
# Each kind of shrinkage, at its own cross-validated strength.
hydra:
  sweeper:
    params:
      penalty: ridge,lasso,elasticnet
