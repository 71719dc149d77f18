"""Converts the text of an option to its value. These are the `type` arguments of argparse."""

import csv
import re
from argparse import ArgumentTypeError
from collections.abc import Callable, Sequence

from .._io.stream import parse_size


def parse_cluster_count(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise ArgumentTypeError(
            f"expected one integer, got {text!r}. To try several numbers of clusters, use choose-k"
        ) from None


def parse_k_values(text: str) -> Sequence[int]:
    span = re.fullmatch(r"(\d+)(?:-|:|\.\.)(\d+)", text)
    if span and int(span[1]) <= int(span[2]):
        return range(int(span[1]), int(span[2]) + 1)
    if re.fullmatch(r"\d+(,\d+)*", text):
        return [int(part) for part in text.split(",")]
    raise ArgumentTypeError(f"expected a range such as 2-10, or a list such as 3,5,8; got {text!r}")


def make_parser_type(check: Callable[[str], str]) -> Callable[[str], str]:
    """argparse shows the message of only an ArgumentTypeError."""

    def parse_value(text: str) -> str:
        try:
            return check(text)
        except ValueError as error:
            raise ArgumentTypeError(str(error)) from None

    return parse_value


def parse_pairs(text: str) -> dict[str, str]:
    """Parse "a=x,b=y". A name may have commas and equals signs, and a value neither."""
    if not re.fullmatch(r"(?s).*=[^=,]+", text):
        raise ArgumentTypeError(f"expected NAME=VALUE pairs such as a=2,b=3; got {text!r}")
    pairs = re.findall(r"(?s)(.+?)=([^=,]+)(?:,|$)", text)
    return {name.strip(): value.strip() for name, value in pairs}


def parse_transform(text: str) -> str | dict[str, str]:
    return parse_pairs(text) if "=" in text else text


def parse_weights(text: str) -> dict[str, float]:
    try:
        return {name: float(weight) for name, weight in parse_pairs(text).items()}
    except ValueError:
        raise ArgumentTypeError(
            f"expected a numeric weight for each column, as in a=2,b=0.5; got {text!r}"
        ) from None


def parse_cluster_names(text: str) -> list[str]:
    """Parse one row of CSV, so that a name in quotes may have commas."""
    return [name.strip() for row in csv.reader([text], skipinitialspace=True) for name in row]


def parse_row_number(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"expected a row number, counted from 1; got {text!r}")
    return int(text)


def parse_names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def parse_indices(text: str) -> str | list[str]:
    return parse_names(text) if "," in text else text.strip()


def parse_memory_limit(text: str) -> int:
    try:
        return parse_size(text)
    except ValueError:
        raise ArgumentTypeError(f"expected a size such as 4GB or 512MiB; got {text!r}") from None
