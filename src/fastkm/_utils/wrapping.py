"""Line wrapping for the paragraphs of printed summaries."""

import re
import textwrap

_LINE_LENGTH = 96


def wrap_paragraph(text: str) -> str:
    """Wrap a paragraph, between sentences where possible."""
    lines = [""]
    for sentence in re.split(r"(?<=\.) ", text):
        if len(joined := f"{lines[-1]} {sentence}".lstrip()) <= _LINE_LENGTH:
            lines[-1] = joined
        else:
            lines += textwrap.wrap(sentence, _LINE_LENGTH)
    return "\n".join(filter(None, lines))
