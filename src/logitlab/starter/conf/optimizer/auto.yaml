# The fastest exact method for the problem at hand.
name: auto
epochs: 5000
