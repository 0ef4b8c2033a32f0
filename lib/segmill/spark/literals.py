"""Text as a Spark SQL literal."""

import re


def quote_string(text: str) -> str:
    """Escape quotes, invisible characters, and `${`, which Spark would substitute."""
    escaped = re.sub(r"[\\']|(?<=\$)\{", r"\\\g<0>", text)
    return "'" + re.sub(r"[^\S ]", lambda match: f"\\u{ord(match[0]):04x}", escaped) + "'"
