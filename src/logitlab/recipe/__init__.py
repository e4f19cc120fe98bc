"""From a table and settings to a fitted model: encoding, scaling, penalty and training."""
