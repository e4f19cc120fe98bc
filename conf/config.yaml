# The project's settings. Each entry under `defaults` picks a file from the folder of that name.
defaults:
  - base
  - data: breast_cancer
  - optimizer: auto
  - penalty: auto
  - strategy: softmax
  - validation: cv
  - _self_

features:
  missing: impute       # impute, or drop the rows that have a missing predictor

decision:
  threshold: 0.5        # predict the event from this probability up

checks:
  accept: []            # checks whose errors you overrule

tracking:
  enabled: true
  experiment: logitlab

seed: 0
