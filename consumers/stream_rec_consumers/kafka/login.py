"""OAUTHBEARER tokens that librdkafka cannot fetch itself, and the errors that mean a failed login."""

import logging
import re
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from confluent_kafka import KafkaError

from stream_rec.errors import InputError
from stream_rec.process.logs import RateLimitedLog
from stream_rec.settings.kafka import KafkaSettings

log = logging.getLogger(__name__)

Token = tuple[str, float]
"""Its text, and when it expires in seconds since 1970."""

_BEARER_TOKEN = re.compile(r"[A-Za-z0-9._~+/-]+=*")
_TOKEN_FILE_SECONDS = 60
"""The lifetime claimed for a file's token, so that the client reads the file again that often."""
_CONNECTION_LOST = re.compile(r"Disconnected|Local: ")
_CERTIFICATE_ALERT = re.compile(r"alert .*(certificate|unknown ca)")


def login_properties(settings: KafkaSettings, given: Mapping[str, str]) -> dict[str, Any]:
    """The client properties of the token source that the settings name. Raises now if it gives no token."""
    mechanism = given.get("sasl.mechanism", given.get("sasl.mechanisms"))
    if settings.msk_iam_region:
        fetch = _msk_signer(settings.msk_iam_region)
    elif settings.oauth_token_file:
        fetch = partial(_read_token, settings.oauth_token_file)
    elif mechanism == "AWS_MSK_IAM":
        raise InputError("for Amazon MSK's IAM login, set source.kafka.msk_iam_region instead of sasl.mechanism")
    elif mechanism == "OAUTHBEARER" and not _has_own_token_source(given):
        sources = "sasl.oauthbearer.method=oidc, source.kafka.oauth_token_file or source.kafka.msk_iam_region"
        raise InputError(f"an OAUTHBEARER login needs a source of tokens; set {sources}")
    else:
        return {}
    if mechanism not in (None, "OAUTHBEARER") or _has_own_token_source(given):
        raise InputError("a token source in source.kafka takes no other login; remove the sasl.* Kafka properties")
    try:
        fetch()  # without a first token the client waits ten seconds, and hides the cause
    except Exception as error:
        raise InputError(f"the login to Kafka failed for want of a token: {error}") from None
    protocol = "SASL_PLAINTEXT" if given.get("security.protocol", "").upper() == "SASL_PLAINTEXT" else "SASL_SSL"
    renew = partial(_renew, fetch, RateLimitedLog(log, "the token for the login to Kafka cannot be renewed"))
    return {"security.protocol": protocol, "sasl.mechanism": "OAUTHBEARER", "oauth_cb": renew}


def is_login_failure(error: KafkaError) -> bool:
    """Whether SASL or TLS failed for a reason of its own. A broker that dies in a handshake gives the same codes."""
    in_login = error.code() in (KafkaError._AUTHENTICATION, KafkaError._SSL) or _CERTIFICATE_ALERT.search(error.str())
    return bool(in_login) and not _CONNECTION_LOST.search(error.str())


def _renew(fetch: Callable[[], Token], failures: RateLimitedLog, _config: str | None) -> Token:
    try:
        return fetch()
    except Exception as error:
        failures.report(error)
        raise


def _has_own_token_source(given: Mapping[str, str]) -> bool:
    oidc = given.get("sasl.oauthbearer.method", "").lower() == "oidc"
    return oidc or "enable.sasl.oauthbearer.unsecure.jwt" in given


def _read_token(path: Path) -> Token:
    token = path.read_text("ascii", "replace").strip()
    if not _BEARER_TOKEN.fullmatch(token):
        raise ValueError(f"{path} does not hold one bearer token")
    return token, time.time() + _TOKEN_FILE_SECONDS


def _msk_signer(region: str) -> Callable[[], Token]:
    try:
        from aws_msk_iam_sasl_signer.MSKAuthTokenProvider import generate_auth_token
    except ImportError as error:
        raise InputError(f"Amazon MSK's IAM login needs stream-rec installed with its [msk] extra: {error}") from None

    def sign() -> Token:
        try:
            token, expiry_ms = generate_auth_token(region)
        except AttributeError:  # how the signer fails when the SDK finds nothing
            raise LookupError("no AWS credentials were found") from None
        return token, expiry_ms / 1000

    return sign
