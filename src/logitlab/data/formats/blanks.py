"""The ways in which programs and people write a cell that holds nothing, in lower case."""

SPREADSHEET_ERRORS = {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
MISSING_ANYWHERE = {"", "?", "n/a", "nan", "null", "<na>", "\\n", *SPREADSHEET_ERRORS}
# Among words, "NA" may be North America and "none" is an ordinary answer.
MISSING_AMONG_NUMBERS = MISSING_ANYWHERE | {"na", "n.a.", "none", "missing", ".", "-", "--"}
MISSING_AMONG_NUMBERS |= {"\N{EN DASH}", "\N{EM DASH}"}
