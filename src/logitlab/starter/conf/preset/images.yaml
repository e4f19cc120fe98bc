# @package _global_
# Images by their pixels, from a table or from a folder with one subfolder a class.
defaults:
  - override /penalty: ridge
  - override /validation: holdout

data:
  pixels: true
