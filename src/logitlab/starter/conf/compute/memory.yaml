# All rows in this process.
name: memory
