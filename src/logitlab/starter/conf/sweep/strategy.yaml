# @package _global_
# The three ways to model several classes. With two classes they are the same model.
hydra:
  sweeper:
    params:
      strategy: softmax,ovr,ovo
