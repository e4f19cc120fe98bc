"""`report.html`: one offline page, and the plots on it."""
