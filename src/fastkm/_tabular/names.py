"""Column names: escaping of formulas in text output, and the inverse for text input."""

import re

# Text that a spreadsheet would evaluate. Valid in both Python's re and Polars.
FORMULA_PATTERN = r"^([\t\r]|\s*[-=+@]\s*\S)"


def unescape_formula(text: str) -> str:
    return unescaped if re.match(FORMULA_PATTERN, unescaped := text.lstrip("'")) else text


def normalize_name(title: str) -> str:
    """Remove the apostrophe that escapes a formula, and redundant whitespace."""
    title = unescape_formula(title)
    # The CSV parser keeps quotes that follow a space.
    return re.sub('^"(.*)"$', r"\1", " ".join(title.replace("\ufeff", "").split()))
