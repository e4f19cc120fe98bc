# None, unless the data are separated or have under 10 events a parameter. Then ridge.
name: auto
