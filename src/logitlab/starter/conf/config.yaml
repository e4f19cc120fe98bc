# The project's settings. Each entry under `defaults` picks a file from the folder of that name.
defaults:
  - base
  - data: breast_cancer
  - optimizer: auto
  - penalty: auto
  - strategy: softmax
  - validation: cv
  - compute: memory
  - sweep: null
  - _self_
  - preset: null

features:
  missing: impute       # impute, or drop the rows that have a missing predictor
  splines: []           # columns whose effect may bend
  knots: 4
  interactions: []      # pairs of columns, such as "age:sex"
  min_level_rows: 5     # levels with fewer rows are pooled
  max_words: 20000      # of each text column

inference:
  errors: auto          # model, robust or clustered; auto clusters by data.group if that is set
  intervals: auto       # profile or wald; auto is profile unless that would take minutes

decision:
  threshold: 0.5        # predict the event from this probability up, or set one of these:
  costs: null           # [of a false alarm, of a missed event]
  recall: null
  precision: null

checks:
  accept: []            # checks whose errors you overrule
  r2: null              # the Cox-Snell R² that you expect, for the sample size

tracking:
  enabled: true
  experiment: logitlab

seed: 0
