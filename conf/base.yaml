# Every key of the groups, with the value that it has when the chosen file does not set it.
data:
  path: null
  target: null
  positive: null        # the event class; null picks 1, true or yes, else the rarer class
  features: null        # null means every other column
  exclude: []
  categorical: []
  pixels: false         # true puts all numeric columns on one shared scale
  reference: {}         # reference level by column; otherwise the first in sort order
  missing: []           # extra tokens that mean missing

optimizer:
  lr: null
  epochs: 100
  tolerance: 1.0e-10    # converged means within this share of the objective's minimum

penalty:
  strength: null

validation:
  folds: 5
