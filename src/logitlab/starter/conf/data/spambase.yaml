# Spam from the frequencies of words and characters.
path: data/spambase.csv
target: type
positive: spam
