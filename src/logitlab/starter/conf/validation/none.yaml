# No out-of-sample scores.
name: none
