# @package _global_
# An adaptive search of an elastic net's strength and mix. search.trials is its budget.
hydra:
  sweeper:
    params:
      penalty: elasticnet
      penalty.strength: tag(log,interval(0.0001,1))
      penalty.l1_ratio: interval(0.05,0.95)
