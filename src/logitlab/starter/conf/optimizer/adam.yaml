# Mini-batch steps, scaled for each parameter.
name: adam
lr: 0.03
schedule: cosine
