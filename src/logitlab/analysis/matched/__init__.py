"""A matched study is fitted, scored and explained within its sets."""
