"""Decoding of a text file's bytes."""

from typing import NamedTuple

from .._utils.option_names import format_option
from .errors import translate_errors

HEAD_CHARACTERS = 1 << 21


class DecodedText(NamedTuple):
    text: str
    encoding: str
    has_bom: bool

    @property
    def needs_bom(self) -> bool:
        """Excel decodes UTF-8 without a byte order mark as the local code page."""
        return self.has_bom or not (self.encoding == "utf-8" or self.text.isascii())


def convert_to_utf8(content: bytes, encoding: str | None) -> tuple[bytes, str, bool]:
    """Return UTF-8 with no byte order mark, its first characters, and `needs_bom`."""
    is_ascii = encoding is None and content.isascii()  # Then the rest needs no validation.
    decoded = decode_text(content[:HEAD_CHARACTERS] if is_ascii else content, encoding)
    if decoded.has_bom or decoded.encoding != "utf-8":
        content = decoded.text.encode()
    return content, decoded.text[:HEAD_CHARACTERS], decoded.needs_bom


def decode_text(content: bytes, encoding: str | None) -> DecodedText:
    if encoding is None and content.isascii():  # Most files then need no import of bs4.
        decoded, is_valid = DecodedText(content.decode(), "utf-8", False), True
    else:
        decoded, is_valid = _decode_any_text(
            content, [encoding] if encoding else ["utf-8", "cp1252"]
        )
    if (nul_index := decoded.text.find("\0", 0, HEAD_CHARACTERS)) >= 0 or not is_valid:
        line = decoded.text.count("\n", 0, nul_index) + 1
        cause = f", or has a stray NUL character in line {line}" if is_valid else ""
        raise ValueError(
            f"not text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}{cause}: "
            f"for another encoding, pass {format_option('encoding')}"
        )
    return decoded


def _decode_any_text(content: bytes, encodings: list[str]) -> tuple[DecodedText, bool]:
    """Return the text, and whether it is valid in its marked encoding or in one of `encodings`."""
    from bs4 import UnicodeDammit

    # A byte order mark comes first, then the first of these that is valid. Latin-1 is always
    # valid, so the library never guesses. translate_errors hides its warning about an empty file.
    with translate_errors("the text cannot be decoded: {}"):
        decoded = UnicodeDammit(content, user_encodings=[*encodings, "latin-1"])
    text, bom_encoding = decoded.unicode_markup or "", decoded.detector.sniffed_encoding
    is_valid = decoded.original_encoding in ([bom_encoding] if bom_encoding else encodings)
    return DecodedText(text, str(decoded.original_encoding), bool(bom_encoding)), is_valid
