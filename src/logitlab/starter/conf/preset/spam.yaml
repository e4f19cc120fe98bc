# @package _global_
# Spam from raw text: many words, and a lost message is the worse error.
defaults:
  - override /penalty: ridge

decision:
  costs: [9, 1]
