# Three species, from numbers and categories with gaps.
path: data/penguins.csv
target: species
