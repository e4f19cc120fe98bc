# @package _global_
# The most accurate model that can still be drawn: curves, shrunken categories and a few pairs.
features:
  form: additive
