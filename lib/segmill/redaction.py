"""Keeps passwords, tokens and signatures out of tables, messages and reports."""

import re

_SECRET_PARAMETER = re.compile(
    r"((?:password|passwd|pwd|secret|token|sig|signature|key|credential)s?=)(\{[^}]*\}|[^&;\s\"']+)",
    re.IGNORECASE,
)
_USER_INFO = re.compile(r"(://[^/:@\s]+:)\S+(?=@)")
_URI_QUERY = re.compile(r"(://[^\s?]+\?)[\w.-]+=\S*")  # without "=", "?" is a glob character
_JDBC_URL = re.compile(r"jdbc:\S+")
_JDBC_SUBPROTOCOL = re.compile(r"jdbc:\w+")
_JDBC_ADDRESS = re.compile(r"jdbc:[\w:]+://[\w.-]+(:\d+)?(/[\w.-]+(?=$|[?;:]))?(?=$|[?;:/])")


def redact_secrets(text: str) -> str:
    """Return `text` without URL parameters, and with each password or token replaced by `***`."""
    text = _JDBC_URL.sub(lambda match: strip_jdbc_url(match[0]), text)
    text = _URI_QUERY.sub(r"\1***", text)
    return _USER_INFO.sub(r"\1***", _SECRET_PARAMETER.sub(r"\1***", text))


def strip_jdbc_url(url: str) -> str:
    """Return only the driver, host, port and database of `url`; only the driver if in doubt.

    Each vendor has its own syntax and keys for secrets, so nothing else is kept.
    """
    address = None if "@" in url else _JDBC_ADDRESS.match(url)
    match = address or _JDBC_SUBPROTOCOL.match(url)
    return match[0] if match else "a database"
