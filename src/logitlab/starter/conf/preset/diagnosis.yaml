# @package _global_
# Diagnosis from measurements: few rows, and a missed case is the worse error.
defaults:
  - override /validation: bootstrap

decision:
  recall: 0.95
