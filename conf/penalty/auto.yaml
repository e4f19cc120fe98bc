# Ridge at a strength of 1 / rows.
name: auto
