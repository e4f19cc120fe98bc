# Handwritten digits as 8 by 8 pixels.
path: data/digits.csv
target: digit
pixels: true
