# No data. `logitlab run FILE --target COLUMN` starts from here.
path: null
