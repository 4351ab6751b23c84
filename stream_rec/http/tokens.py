"""The tokens that a guard accepts: those of a setting, and those of a file that may change at any time."""

from contextlib import suppress
from hmac import compare_digest
from pathlib import Path
from time import monotonic

from pydantic import SecretStr

REREAD_SECONDS = 1.0


class Tokens:
    """One token a line, so that an old and a new one can both hold while callers move over."""

    def __init__(self, setting: SecretStr | None, file: Path | None) -> None:
        self.configured = setting is not None or file is not None
        self._fixed, self._file = _lines(setting.get_secret_value() if setting else ""), file
        self._tokens, self._read_at = self._fixed, -REREAD_SECONDS

    def current(self) -> list[bytes]:
        """Gives the tokens. A file that cannot be read has none, so deleting it revokes them."""
        if self._file is not None and monotonic() >= self._read_at + REREAD_SECONDS:
            self._tokens, self._read_at = self._fixed, monotonic()
            with suppress(OSError, UnicodeError):
                self._tokens = self._fixed + _lines(self._file.read_text("utf-8-sig"))
        return self._tokens

    def accept(self, offered: bytes) -> bool:
        return any(compare_digest(offered, token) for token in self.current())


def _lines(text: str) -> list[bytes]:
    return [token.encode() for line in text.split("\n") if (token := line.strip())]
