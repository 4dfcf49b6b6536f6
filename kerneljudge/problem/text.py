"""Reads text files however an editor or a shell saved them."""

import codecs
import json
import re
from pathlib import Path

_STRAY_BYTE_TO_WINDOWS_1252 = {
    0xDC00 + byte: bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(128, 256)
}
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19\x1c-\x1f]")
# PEP 263: the first line, or the second after a blank line or a comment.
_CODING_LINE = re.compile(
    r"(?:[ \t\f]*(?:#.*)?\n)??[ \t\f]*#.*?coding[:=][ \t]*([-\w.]+)", re.ASCII
)


class UnreadableText(ValueError):
    """The message names the file and the cause."""


def read_text(path: Path, limit: int) -> str:
    """The text of a file of at most `limit` bytes, with no byte-order mark and LF line ends."""
    return _decode(path, _read_bytes(path, limit))


def read_source(path: Path, limit: int) -> bytes:
    """A Python file as UTF-8 with LF line ends, keeping its meaning and its line numbers."""
    return decode_source(path, _read_bytes(path, limit))


def decode_source(path: Path | str, data: bytes) -> bytes:
    """As `read_source`, for a file that is in memory. Messages call it `path`."""
    return encode_source(path, _decode(path, data, _declared_encoding(path, data)))


def encode_source(path: Path | str, text: str) -> bytes:
    if coding := _CODING_LINE.match(text):
        text = text[: coding.start(1)] + "utf-8" + text[coding.end(1) :]
    try:
        return text.encode()
    except UnicodeError:
        raise UnreadableText(f"{path}: holds invalid Unicode; save it as UTF-8") from None


def _read_bytes(path: Path, limit: int) -> bytes:
    try:
        # A pipe has no size to ask for, so read one byte past the limit instead.
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except (FileNotFoundError, NotADirectoryError):
        raise UnreadableText(f"{path}: no such file; check the path") from None
    except IsADirectoryError:
        raise UnreadableText(f"{path}: is a folder; name a file") from None
    except OSError as error:
        raise UnreadableText(f"{path}: cannot be read: {error.strerror}") from None
    if len(data) > limit:
        raise UnreadableText(f"{path}: is over the limit of {limit:,} bytes; make it smaller")
    return data


def _declared_encoding(path: Path | str, data: bytes) -> str | None:
    """What a coding line names. A byte-order mark hides the line, and so outranks it."""
    coding = _CODING_LINE.match(_with_lf(data.decode("latin-1")))
    if coding is None:
        return None
    # Like Python, ignore the line-end suffix that Emacs adds.
    name = re.sub(r"-(unix|dos|mac)$", "", coding[1])
    try:
        encoding = codecs.lookup(name).name
        if b"# coding".decode(encoding) == "# coding":
            return None if encoding in ("utf-8", "ascii") else encoding
    except (LookupError, UnicodeError):
        pass
    line = coding[0].count("\n") + 1
    raise UnreadableText(
        f"{path}:{line}: cannot be read as {name[:40]!r}; save it as UTF-8 and drop the coding line"
    )


def _decode(path: Path | str, data: bytes, declared: str | None = None) -> str:
    # JSON's rule suits any text that starts with ASCII, with or without a byte-order mark.
    detected = json.detect_encoding(data)
    encoding = declared if detected.startswith("utf-8") else detected
    try:
        text = data.decode(encoding or "utf-8")
        guessed = detected.endswith(("-le", "-be"))
    except UnicodeError:
        if encoding:
            raise UnreadableText(
                f"{path}: is binary, or damaged {encoding} text; save it as UTF-8 text"
            ) from None
        # Byte by byte, so that a UTF-8 file with one pasted Windows character survives.
        text = data.decode("utf-8", "surrogateescape").translate(_STRAY_BYTE_TO_WINDOWS_1252)
        guessed = True
    if "\0" in text or (guessed and _CONTROL.search(text)):
        raise UnreadableText(f"{path}: is binary, not text; save it as UTF-8 text")
    # `copy` on Windows ends a file with Ctrl-Z.
    return _with_lf(text.lstrip("\ufeff").removesuffix("\x1a"))


def _with_lf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")
