"""Settings of the query port and the metrics port: the `[http]` section."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, SecretStr, StringConstraints, field_validator

from stream_rec.settings.section import Section

_Origin = Annotated[str, StringConstraints(pattern=r"^https?://(\*\.)?[A-Za-z0-9.-]+(:[0-9]+)?$")]


def split_address(address: str) -> tuple[str, int]:
    """`HOST:PORT` or `[IPv6]:PORT` as a host and a port."""
    host, _, port = address.rpartition(":")
    host = host.removeprefix("[").removesuffix("]")
    if not host or not (port.isascii() and port.isdigit() and int(port) <= 65535):
        raise ValueError(f"{address!r} is not HOST:PORT, such as 127.0.0.1:8080")
    return host, int(port)


class HttpSettings(Section):
    listen: str = Field("127.0.0.1:8080", description="HOST:PORT for queries and the built-in page; port 0 picks one.")
    metrics_listen: str = Field("127.0.0.1:9464", description="HOST:PORT for /metrics, /healthz and /readyz.")
    token: SecretStr | None = Field(
        None, description="Bearer token that queries must carry, or several, one a line. Needed off loopback."
    )
    token_file: Path | None = Field(None, description="A file of such tokens. A change holds within a second.")
    personal_token: SecretStr | None = Field(
        None, description="The same for /v1/user and /v1/users, which are closed without one."
    )
    personal_token_file: Path | None = Field(None, description="A file of tokens for personal data.")
    auth: bool = Field(True, description="`false` answers anyone who can reach `listen`, on any address.")
    image_origins: tuple[_Origin, ...] = Field(
        (), description="Where the page may load items' pictures from, such as `https://img.example.com`."
    )
    served_to: str | None = Field(
        None,
        pattern=r"^[a-z][a-z0-9+.-]*://[^@?]+/[^/,@?]+$",
        description="A topic, as `kafka://HOST:PORT/NAME`, that gets each list served to a user as an impression.",
    )
    max_wait_ms: float = Field(50, gt=0, description="A query that has waited this long behind others gets a 503.")

    @field_validator("listen", "metrics_listen")
    @classmethod
    def _check_address(cls, address: str) -> str:
        split_address(address)
        return address

    @field_validator("token", "personal_token")
    @classmethod
    def _trim_token(cls, token: SecretStr | None) -> SecretStr | None:
        # A Secret made with `echo` ends in a newline, and an unset variable in a compose file is empty.
        text = token.get_secret_value().strip() if token else ""
        return SecretStr(text) if text else None
