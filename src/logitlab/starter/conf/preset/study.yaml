# @package _global_
# A study explains rather than predicts, so the report leads with odds ratios. For this purpose the
# automatic penalty does not shrink: it is maximum likelihood, or Firth's method under separation.
defaults:
  - override /penalty: auto

report:
  purpose: explain
