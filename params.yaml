data:
  path: data/breast_cancer.csv
  target: diagnosis
  positive: malignant
  order: null
  features: null
  exclude: []
  categorical: []
  numeric: []
  text: []
  pixels: null
  reference: null
  missing: []
  missing_in: null
  zero_in: null
  special: null
  weight: null
  weight_kind: null
  trials: null
  offset: null
  group: null
  strata: null
  time: null
  matched: null
  decimal: null
  dayfirst: null
  encoding: null
  separator: null
  header: true
  sheet: null
  image_size: 28
features:
  form: linear
  pairs: 20
  monotone: null
  select: null
  keep: []
  derived: []
  file: src/project/features.py
  missing_indicators: []
  missing: impute
  splines: []
  knots: 4
  interactions: []
  min_level_rows: 5
  max_words: 20000
scorecard:
  base_score: 600
  base_odds: 50
  pdo: 20
optimizer:
  lr: null
  epochs: 5000
  tolerance: 1.0e-10
  batch_size: 64
  momentum: 0.9
  schedule: constant
  patience: null
  name: auto
penalty:
  strength: null
  l1_ratio: 0.5
  name: auto
validation:
  folds: 5
  repeats: null
  share: 0.25
  resamples: 100
  after: null
  name: cv
compute:
  address: null
  workers: null
  memory_limit: null
  sample_rows: 100000
  seed: 0
  name: memory
inference:
  imputations: null
  errors: auto
  intervals: auto
evaluation:
  by: []
report:
  per: null
  purpose: predict
  table_one_by: null
search:
  trials: 30
strategy:
  name: softmax
decision:
  threshold: 0.5
  costs: null
  recall: null
  precision: null
checks:
  accept: []
  r2: null
tracking:
  enabled: true
  experiment: logitlab
seed: 0
