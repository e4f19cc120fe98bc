# One joint model of all classes.
name: softmax
