# One-vs-one: K (K - 1) / 2 binary models, coupled into probabilities.
name: ovo
