"""What producers send in place of a missing value. The library and the sources go by the same lists."""

BLANKS = (
    *("", "null", "Null", "NULL", "(null)", "undefined", "None", "<nil>", "\\N"),
    *("NaN", "nan", "NaT", "NA", "N/A", "n/a", "#N/A", "<NA>"),
)
"""No value, in any field."""

CONTAINER = "[object Object]"
"""The text of a list or object where one value was wanted. JavaScript producers send this very text by mistake."""

NO_IDS = (*BLANKS, CONTAINER, "-", "true", "false", "(not set)", "00000000-0000-0000-0000-000000000000")
"""No id. Taken as ids, each would be one giant user."""
