# The value that a key has when neither config.yaml nor a chosen file sets it.
# docs/configuration.md says more about each.
data:
  path: null
  target: null
  positive: null        # the event class; null picks 1, true or yes, else the rarer class
  order: null           # the classes from lowest to highest; classes that are numbers need none
  features: null        # null means every other column that can be a predictor
  exclude: []
  categorical: []       # types that are not given here are inferred
  numeric: []
  text: []
  pixels: null          # true puts all numeric columns on one shared scale
  reference: null       # reference level by column; otherwise the first in sort order
  missing: []           # extra tokens that mean missing
  missing_in: null      # the same by column, as in glucose: [0]
  zero_in: null         # words that mean 0, by column, as in cigarettes: [none]
  special: null         # codes that are no amounts, by column, as in months: [-1, -9]
  weight: null          # a column of weights
  weight_kind: null     # counts of observations, or sampling weights; null infers it if it is plain
  trials: null          # a column of trials, among which the target counts the events
  offset: null          # a column of log-odds, which is added with a coefficient of 1
  group: null           # a column of subjects, whose rows stay together in validation
  strata: null          # a column of a survey's strata; group is then the sampling unit within them
  time: null            # a column of dates or numbers; validation then predicts later rows
  matched: null         # a column of matched sets, for conditional logistic regression
  decimal: null         # point or comma, for a file that does not show which
  dayfirst: null        # whether 01/02/2024 is in February, for a file that does not show it
  encoding: null        # for text that is not Unicode or Windows-1252
  separator: null       # comma, semicolon, tab, bar, space or one character; null finds it
  header: true          # false numbers the columns: column_1, column_2, ...
  sheet: null           # of a workbook
  image_size: 28        # a folder's images are shrunk to at most this many pixels a side

features:
  form: linear          # additive and scorecard are set by the presets of those names
  pairs: 20             # of an additive model: at most this many interactions, found in the data
  monotone: null        # up or down by column, for an additive model or a scorecard
  select: null          # auto keeps the columns that earn their place; a number, at most that many
  keep: []              # columns that selection may not drop
  derived: []           # the functions of features.file that make columns
  file: src/project/features.py
  missing_indicators: []  # columns whose gaps are a predictor

scorecard:
  base_score: 600       # the score at the base odds
  base_odds: 50         # against the event
  pdo: 20               # the points that double the odds

optimizer:
  lr: null
  epochs: 100
  tolerance: 1.0e-10    # converged means within this share of the objective's minimum
  batch_size: 64        # for sgd and adam; null is all rows
  momentum: 0.9         # for sgd and adam
  schedule: constant    # of the learning rate: constant, linear, cosine or exponential
  patience: null        # stop early after this many steps with no gain on held-out rows

penalty:
  strength: null        # null is chosen by cross-validation
  l1_ratio: 0.5         # the lasso's share of an elastic net

validation:
  folds: 5
  repeats: null         # null is 2 below 500 rows, and otherwise 1
  share: 0.25           # of the rows, for a holdout
  resamples: 100        # for the bootstrap
  after: null           # with data.time: train before this date or number, and test from it on

compute:
  address: null         # a running Dask scheduler; null starts a cluster on this machine
  workers: null         # of that cluster; null is one for each core
  memory_limit: null    # of each of its workers, such as 2GB
  sample_rows: 100000   # from which types, imputation, scaling and checks are learnt
  seed: 0               # of that sample

inference:
  imputations: null     # how many times gaps are imputed for the odds ratios; null chooses

evaluation:
  by: []                # columns, predictors or not, for whose groups scores are also given

report:
  per: null             # the step for a number's odds ratio by column, as in age: 10
  purpose: predict      # explain makes the report lead with odds ratios
  table_one_by: null    # the column by which Table 1 is split; null is the outcome

search:
  trials: 30            # the budget of a sweep that has an interval(...)
