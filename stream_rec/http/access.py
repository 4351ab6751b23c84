"""Who may ask: the holder of a token or, where there is none, programs on this machine."""

import base64
import binascii
from collections.abc import Callable, Iterable
from functools import lru_cache
from ipaddress import ip_address

from starlette.types import Scope

from stream_rec.errors import InputError
from stream_rec.http.errors import HttpError
from stream_rec.http.tokens import Tokens
from stream_rec.settings.http import HttpSettings

Guard = Callable[[Scope], None]
"""Raises HttpError unless the request may be answered."""


def guard_for(settings: HttpSettings, bound_host: str) -> Guard:
    """Gives the guard of the queries and the page."""
    if not settings.auth:
        return lambda scope: None
    tokens = Tokens(settings.token, settings.token_file)
    if tokens.configured:
        if not tokens.current():
            raise InputError(f"http.token_file: {settings.token_file} cannot be read as UTF-8, or holds no token")
        return lambda scope: _require_token(scope, tokens)
    if not ip_address(bound_host).is_loopback:
        raise InputError(
            f"{settings.listen} is open to other machines and answers reveal what users clicked: "
            "set STREAM_REC_HTTP__TOKEN, or STREAM_REC_HTTP__AUTH=false to let anyone ask"
        )
    return _require_local_name


def personal_guard_for(settings: HttpSettings) -> Guard:
    """Gives the guard of what is held on people. It needs a token of its own, whatever `auth` and the address are."""
    tokens = Tokens(settings.personal_token, settings.personal_token_file)
    query_tokens = Tokens(settings.token, settings.token_file)
    if any(map(query_tokens.accept, tokens.current())):
        raise InputError("the token for personal data must differ from the token for queries")

    def guard(scope: Scope) -> None:
        # Never 401, at which a browser would drop the page's own password and ask for it again.
        if not tokens.current():
            raise HttpError(403, "no token for personal data is set: see http.personal_token and personal_token_file")
        offered = _offered_token(_header(scope["headers"], b"authorization"))
        if not tokens.accept(offered) or query_tokens.accept(offered):
            raise HttpError(403, "missing or wrong token for personal data, which is not the token for queries")

    return guard


def _header(headers: Iterable[tuple[bytes, bytes]], wanted: bytes) -> bytes:
    for name, value in headers:
        if name == wanted:
            return value
    return b""


def _offered_token(authorization: bytes) -> bytes:
    """A browser cannot send a bearer token to open a page, so it may come as Basic's password."""
    scheme, _, credentials = authorization.partition(b" ")
    if scheme.lower() == b"bearer":
        return credentials.strip()
    if scheme.lower() == b"basic":
        try:
            return base64.b64decode(credentials).partition(b":")[2]
        except binascii.Error:
            pass
    return b""


def _require_token(scope: Scope, tokens: Tokens) -> None:
    if not tokens.accept(_offered_token(_header(scope["headers"], b"authorization"))):
        scheme = "Bearer" if scope["path"].startswith("/v1/") else "Basic"
        raise HttpError(
            401,
            "missing or wrong token: send `Authorization: Bearer TOKEN`, or give it to a browser as the password",
            {"WWW-Authenticate": f'{scheme} realm="stream-rec"'},
        )


def _require_local_name(scope: Scope) -> None:
    """Any web page can point its own domain at 127.0.0.1 and read from there, but it cannot hide that domain."""
    if not _names_this_machine(_header(scope["headers"], b"host")):
        raise HttpError(403, "with no token, the Host header must be localhost or a loopback address; set http.token")


@lru_cache(maxsize=16)
def _names_this_machine(host_header: bytes) -> bool:
    text = host_header.decode("latin-1").lower()
    name = text[1:].partition("]")[0] if text.startswith("[") else text.partition(":")[0]
    try:
        return name in ("", "localhost") or ip_address(name).is_loopback
    except ValueError:
        return False
