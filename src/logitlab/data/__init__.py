"""Raw cells become a typed table. `infer` guesses a schema in training, and `parse` applies it."""
