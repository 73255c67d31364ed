"""WikiText's way of writing numbers."""

import re

_NUMBER = re.compile(r"[0-9]+(?:[,.][0-9]+)*[,.]?")  # a digit can match in one way only, so this takes linear time


def replace_number(token: str) -> str:
    """Make each mark in a number a token of its own: `1,000.5` becomes `1 @,@ 000 @.@ 5`."""
    if not _NUMBER.fullmatch(token):
        return token
    return token.replace(",", " @,@ ").replace(".", " @.@ ").rstrip()
