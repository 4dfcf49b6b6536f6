"""Forwards what a submission prints: capped, valid UTF-8, and with no terminal controls."""

import codecs
import contextlib
import os
import re
import threading
from multiprocessing.connection import Connection

MAX_LOG_BYTES = 1 << 20
_TAIL_CHARACTERS = 4000
_CONTROLS = re.compile(r"\x1b\[[0-9;]*[mK]|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


class Log:
    """One of the judge's streams. Its cap is shared by all the workers of a run."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._room = MAX_LOG_BYTES
        self._line_open = False
        self._lock = threading.Lock()

    def write(self, text: str) -> None:
        with self._lock:
            if self._room <= 0 or not text:
                return
            data = text.encode()[: self._room].decode(errors="ignore").encode()
            self._room -= len(text.encode())
            if self._room <= 0:
                data += f"\n[kerneljudge: output cut at {MAX_LOG_BYTES} bytes]\n".encode()
            self._line_open = not data.endswith(b"\n")
            if os.isatty(self._descriptor):
                data = data.replace(b"\n", b"\x1b[K\n")  # erases what is left of a progress line
            with contextlib.suppress(OSError):
                while data:
                    data = data[os.write(self._descriptor, data) :]

    def end_line(self) -> None:
        """Results may follow on the same stream, and must start on a line of their own."""
        if self._line_open:
            self.write("\n")


class Relay(threading.Thread):
    """Drains one pipe of one worker, and keeps the last output for a crash report."""

    def __init__(self, pipe: Connection, log: Log) -> None:
        super().__init__(daemon=True)
        self.tail = ""
        self._pipe = pipe
        self._log = log
        self.start()

    def run(self) -> None:
        decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        with self._pipe:
            while chunk := os.read(self._pipe.fileno(), 1 << 16):
                text = _CONTROLS.sub("", decoder.decode(chunk))
                self.tail = (self.tail + text)[-_TAIL_CHARACTERS:]
                self._log.write(text)
        if self.tail:
            self._log.end_line()
