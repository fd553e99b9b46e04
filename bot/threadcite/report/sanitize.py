"""Restricts text and URLs to what every platform accepts."""

import re
from urllib.parse import quote

MAX_URL_LENGTH = 2000

MAX_TITLE_CHARACTERS = 150

_LINE_BREAK = re.compile("[\r\x0b\x0c\x85\u2028\u2029]")
# Controls, lone surrogates, and the two overrides that would show digits in reverse.
_UNPRINTABLE = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\u202d\u202e\ud800-\udfff\ufffe\uffff]")
_URL = re.compile(r"(https?://)([^\s/?#\\]+)([/?#].*)?|(mailto:)([^\s@]+@.+)", re.IGNORECASE)
_STRAY_PERCENT = re.compile(r"%(?![0-9A-Fa-f]{2})")
_RESERVED = "%/:?#@!$&'()*+,;="


def sanitize_text(text: str) -> str:
    """Unprintable characters are replaced, not removed, so that two numbers never merge."""
    return _UNPRINTABLE.sub("\ufffd", _LINE_BREAK.sub("\n", text.replace("\r\n", "\n")))


def sanitize_url(raw_url: str | None) -> str | None:
    """`raw_url` percent-encoded, or None if it is invalid, too long or of another scheme."""
    if not raw_url or len(raw_url) > MAX_URL_LENGTH:
        return None
    match = _URL.fullmatch(_STRAY_PERCENT.sub("%25", sanitize_text(raw_url).strip()))
    if not match:
        return None
    web_scheme, host, path, mail_scheme, mailbox = match.groups("")
    url = (
        (web_scheme or mail_scheme).lower()
        + quote(host, _RESERVED + "[]")
        + quote(path or mailbox, _RESERVED)
    )
    return url if len(url) <= MAX_URL_LENGTH else None


def clip_text(text: str, max_length: int = MAX_TITLE_CHARACTERS) -> str:
    """One line. It never ends inside a word, which might be a figure."""
    text = " ".join(sanitize_text(text).split())
    return text if len(text) <= max_length else f"{text[: max_length - 1].rsplit(' ', 1)[0]}…"
