data:
  path: data/breast_cancer.csv
  target: diagnosis
  positive: malignant
  features: null
  exclude: []
  categorical: []
  pixels: false
  reference: {}
  missing: []
optimizer:
  lr: null
  epochs: 5000
  tolerance: 1.0e-10
  name: auto
penalty:
  strength: null
  name: auto
validation:
  folds: 5
  name: cv
strategy:
  name: softmax
features:
  missing: impute
decision:
  threshold: 0.5
checks:
  accept: []
tracking:
  enabled: true
  experiment: logitlab
seed: 0
