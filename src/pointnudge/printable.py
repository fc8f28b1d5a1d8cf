"""Names from users' files, made safe to print."""

import re

# Control characters but for tab and newline, the marks that reverse the direction of text, and lone surrogates.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    r"""`text` with whatever a terminal would obey spelt out.

    Example:
        >>> print(printable("chair\x1b[2J"))
        chair\x1b[2J
    """
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)
