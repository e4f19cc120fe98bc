"""Files become raw tables, and tables become files. Nothing here knows what a column means."""
