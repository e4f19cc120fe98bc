# strength / 2 * sum(w ** 2)
name: ridge
