# One-vs-rest: K binary models.
name: ovr
