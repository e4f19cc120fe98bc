"""The stored model and its predictions. This is all that a served model needs."""
