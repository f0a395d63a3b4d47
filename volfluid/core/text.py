"""Turn the bytes of a text file that a user saved into text."""


def decode(data: bytes) -> str:
    """Return the text in `data`, with plain line ends.

    It may be UTF-8, UTF-16 with a byte-order mark, or what Windows programs call "ANSI".
    """
    from bs4 import UnicodeDammit

    if not data:  # which the library would report as undecodable
        return ""
    decoded = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252", "latin-1"])
    text = decoded.unicode_markup or ""
    return text.replace("\r\n", "\n").replace("\r", "\n")
