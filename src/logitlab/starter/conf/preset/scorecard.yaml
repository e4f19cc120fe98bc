# @package _global_
# A credit scorecard: a few bins for each column that earns its place, and whole points.
features:
  form: scorecard
  select: auto
