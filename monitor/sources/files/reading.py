"""What the readers of the file formats share: sizes, finding columns by name, and lines of text."""

import io
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import AnyStr

import webencodings

from monitor.decode.columns import Field
from monitor.decode.json_values import splits
from monitor.decode.values import MAX_BLANK_LINES, MAX_LINE_LENGTH, MAX_RECORD_BYTES


@dataclass(frozen=True)
class ReadSizes:
    """How much of a file is read at a time. A batch of text ends with the first block that fills it."""

    batch_rows: int = 1 << 17
    batch_bytes: int = 32 << 20
    block_bytes: int = 1 << 18


DEFAULT_SIZES = ReadSizes()


class FileFault(Exception):
    """The file cannot be read on. The message leaves out the file's name."""


def locate(fields: Collection[Field], names: Sequence[str]) -> dict[Field, tuple[int, str]]:
    """For each field that is there: its column's position, and the path on into its cells."""
    folded = [fold(name) for name in names]
    located = {}
    for field in fields:
        for key, rest in splits(field.path):
            found = [at for at, name in enumerate(names) if name.strip() == key]
            found = found or [at for at, name in enumerate(folded) if name == fold(key)]
            if len(found) > 1:
                raise FileFault(f"{len(found)} columns are named `{key}`; rename all but one")
            if found:
                located[field] = found[0], rest
                break
    return located


def fold(name: str) -> str:
    """One spelling for `Request ID`, `request-id` and `requestId`."""
    return re.sub(r"[\s_-]+", "", name).casefold()


def text_blocks(blocks: Iterable[bytes]) -> Iterator[str]:
    """UTF-8, or what a byte-order mark says. A stray byte becomes a lone surrogate, and a line end `\\n`."""
    line_ends = io.IncrementalNewlineDecoder(None, translate=True)
    blank = 0
    try:
        texts, encoding = webencodings.iter_decode(blocks, "utf-8", "surrogateescape")
        for text in map(line_ends.decode, texts):
            if encoding.name != "utf-8":
                text.encode()  # raises for a stray byte, after which UTF-16 is out of step
            blank = blank + text.count("\n") if text.isspace() else 0
            if blank > MAX_BLANK_LINES:
                raise FileFault(f"there are over {MAX_BLANK_LINES:,} blank lines in a row")
            yield text
    except UnicodeError:
        raise FileFault("the UTF-16 text is damaged or cut short; save the file as UTF-8") from None


def as_bytes(text: str) -> bytes:
    """For the JSON parser, which refuses a stray byte only in a value that is used."""
    return text.encode(errors="surrogateescape")


def line_batches(
    blocks: Iterable[str], split: Callable[[str], list[AnyStr]], sizes: ReadSizes
) -> Iterator[tuple[list[AnyStr], bool]]:
    """Lines without their ends, and whether they are the last. An overlong one is cut, but stays overlong."""
    lines: list[AnyStr] = []
    size = dropped = 0
    unfinished = ""
    for block in blocks:
        if len(lines) >= sizes.batch_rows or size >= sizes.batch_bytes:
            yield lines, False
            lines, size = [], 0
        whole, end, rest = block.rpartition("\n")
        if end:
            lines += split(unfinished + whole)
            size += len(unfinished) + len(whole)
            unfinished, dropped = rest, 0
        elif len(unfinished) <= MAX_RECORD_BYTES:
            unfinished += block
        else:
            dropped += len(block)
            if dropped + len(unfinished) > MAX_LINE_LENGTH:
                raise FileFault(f"a line is over {MAX_LINE_LENGTH >> 20} MiB long; write one record a line")
    yield lines + split(unfinished), True
