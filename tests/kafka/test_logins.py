import base64
import json
import logging
import os
import socket
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest
from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
from confluent_kafka import KafkaError

from stream_rec.errors import InputError, StreamRecError
from stream_rec.settings.kafka import KafkaSettings
from stream_rec_consumers.kafka import login as kafka_login
from tests.support.broker import eventually, free_ports, new_name
from tests.support.broker_kraft import LIMITED_USER, SASL_PASSWORD, SASL_USER, self_signed_certificate
from tests.support.broker_reading import Tap, clicks, read_to_end

NOWHERE = f"kafka://127.0.0.1:{free_ports(1)[0]}/clicks"


def unsigned_token(user=SASL_USER, seconds=600):
    """A JSON Web Token that the test broker takes."""
    parts = {"alg": "none"}, {"sub": user, "iat": int(time.time()) - 5, "exp": int(time.time()) + seconds}
    return "".join(base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") + "." for part in parts)


def assert_every_client_logs_in(broker, properties=None, **settings):
    """The admin client finds the offsets, one consumer reads, one commits, and the producer writes a dead letter."""
    topic, dead = broker.create_topic(), broker.create_topic()
    broker.produce(topic, [b"{", *clicks([1])])
    properties = {"ssl.ca.location": str(broker.certificate)} | (properties or {})
    url = broker.url(topic, listener="SASLTLS")
    with Tap(url, dead_letter_topic=dead, group=topic, properties=properties, **settings) as tap:
        tap.catch_up().source.commit(tap.position)
        eventually(lambda: broker.committed(topic, topic) == 2)
    assert tap.numbers == [1]
    assert len(read_to_end(broker.url(dead)).rejections) == 1


def failure_of(broker, listener, properties, **settings):
    with pytest.raises(StreamRecError) as failure:
        Tap(broker.url("clicks", listener=listener), properties=properties, **settings)
    assert "cannot reach" not in str(failure.value)
    return str(failure.value)


def test_a_sasl_login_works_when_right_and_says_so_when_wrong_without_leaking(local_broker, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    topic = local_broker.create_topic()
    local_broker.produce(topic, clicks([1]))
    url = local_broker.url(topic, listener="SASL")
    login = {"security.protocol": "sasl_plaintext", "sasl.mechanism": "PLAIN", "sasl.username": SASL_USER}
    login["debug"] = "security,conf"
    read = read_to_end(url, properties=login | {"sasl.password": SASL_PASSWORD})
    assert read.numbers == [1]
    with pytest.raises(InputError, match="refused the login") as refusal:
        Tap(url, read.position, properties=login | {"sasl.password": "hunter2"}, wait_seconds=600)
    assert "SASL" in caplog.text
    for secret in (SASL_PASSWORD, "hunter2"):
        assert secret not in f"{caplog.text} {capfd.readouterr()} {refusal.value} {read.position}"


def test_a_tls_login_works_with_a_password_or_a_client_certificate(local_broker):
    assert_every_client_logs_in(local_broker, local_broker.tls_login())
    files = {"ca": local_broker.certificate, "certificate": local_broker.certificate, "key": local_broker.key}
    properties = {f"ssl.{name}.location": str(path) for name, path in files.items()} | {"security.protocol": "ssl"}
    assert read_to_end(local_broker.url(local_broker.create_topic(), listener="MTLS"), properties=properties).caught_up


def test_a_failed_tls_handshake_is_named_without_waiting(local_broker, tmp_path):
    certificate, key = map(str, self_signed_certificate(tmp_path))
    trusting = {"security.protocol": "ssl", "ssl.ca.location": str(local_broker.certificate)}
    stranger = {"ssl.certificate.location": certificate, "ssl.key.location": key}
    for properties in (trusting | {"ssl.ca.location": certificate}, trusting, trusting | stranger):
        failure = failure_of(local_broker, "MTLS", properties, wait_seconds=600)
        assert "the TLS login" in failure and "certificate" in failure


@pytest.mark.parametrize(("listener", "tls"), [("SASLTLS", False), ("SASL", False), ("PLAINTEXT", True)])
def test_the_wrong_security_protocol_is_named(local_broker, listener, tls):
    failure = failure_of(local_broker, listener, local_broker.tls_login() if tls else {}, wait_seconds=2)
    assert "closed the connection" in failure and "security.protocol" in failure


@pytest.mark.parametrize(
    "text",
    [
        "SASL PLAIN mechanism handshake failed: Local: Broker transport failure: broker's supported mechanisms: (n/a)",
        "SASL authentication error: SaslAuthenticateRequest failed: Local: Timed out",
    ],
)
def test_a_broker_that_dies_in_a_handshake_is_not_taken_for_a_refused_login(text):
    assert not kafka_login.is_login_failure(KafkaError(KafkaError._AUTHENTICATION, text))


def test_a_login_with_no_right_to_the_group_starts_new_partitions_after_a_refused_commit(local_broker, caplog):
    topic = local_broker.create_topic()
    local_broker.allow("READ", "TOPIC", topic)
    # A consumer that waits for its commit would do so for this long, which is far longer than the test waits.
    properties = local_broker.tls_login(LIMITED_USER) | {"session.timeout.ms": 290_000}
    url = local_broker.url(topic, listener="SASLTLS")
    eventually(lambda: is_readable(url, properties))
    with Tap(url, model_id=new_name(), properties=properties) as tap:
        tap.catch_up().source.commit(tap.position)
        local_broker.add_partitions(topic, 2)
        local_broker.produce(topic, clicks([1]), partitions=[1])
        assert tap.take(1).numbers == [1]
        tap.until(lambda: "refused the offset commit" in caplog.text)
    (warning,) = (record for record in caplog.records if record.levelno >= logging.WARNING)
    assert "commit to stream-rec-" in warning.message and "authorization failed" in warning.message


def is_readable(url, properties):
    """A new ACL takes a moment to reach the broker."""
    try:
        return read_to_end(url, properties=properties).caught_up
    except InputError:
        return False


def test_a_login_with_no_right_to_the_topic_is_told_what_to_grant(local_broker):
    assert "grant this login Read" in failure_of(local_broker, "SASLTLS", local_broker.tls_login(LIMITED_USER))


@pytest.fixture
def oidc():
    """The properties for a token endpoint on loopback, which knows one client."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            known = self.headers["Authorization"] == "Basic " + base64.b64encode(b"shop:open-sesame").decode()
            self.send_response(200 if known else 401)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            answer = {"access_token": unsigned_token()} if known else {"error": "invalid_client"}
            self.wfile.write(json.dumps(answer).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield {
            "security.protocol": "sasl_ssl",
            "sasl.mechanism": "OAUTHBEARER",
            "sasl.oauthbearer.method": "oidc",
            "sasl.oauthbearer.client.id": "shop",
            "sasl.oauthbearer.client.secret": "open-sesame",
            "sasl.oauthbearer.token.endpoint.url": f"http://127.0.0.1:{server.server_port}/token",
        }
        server.shutdown()


def test_every_client_logs_in_with_tokens_from_an_oidc_endpoint(local_broker, oidc):
    assert_every_client_logs_in(local_broker, oidc)


def test_a_token_endpoint_that_refuses_or_is_away_is_a_failed_login(local_broker, oidc, caplog):
    wrong = oidc | {"sasl.oauthbearer.client.secret": "hunter2"}
    failure = failure_of(local_broker, "SASLTLS", wrong, wait_seconds=2)
    assert "check the source of the tokens" in failure and "hunter2" not in failure
    away = oidc | {"sasl.oauthbearer.token.endpoint.url": f"http://127.0.0.1:{free_ports(1)[0]}/token"}
    url, stored = local_broker.url("clicks", listener="SASLTLS"), {"offsets": {"clicks": {"0": 5}}}
    with Tap(url, stored, properties=away, wait_seconds=1) as restarted:  # it has to go on serving
        restarted.until(lambda: "check the source of the tokens" in caplog.text)


def test_every_client_logs_in_with_the_token_in_a_file(local_broker, tmp_path, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    file, token = tmp_path / "token", unsigned_token()
    file.write_text(f"{token}\n")
    properties = {"security.protocol": "ssl", "debug": "security,conf"}  # the chart's protocol for a private authority
    assert_every_client_logs_in(local_broker, properties, oauth_token_file=file)
    assert token.split(".")[1] not in f"{caplog.text} {capfd.readouterr()}"


def test_a_login_that_fails_later_is_named_and_recovers_with_the_next_token(
    local_broker, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(kafka_login, "_TOKEN_FILE_SECONDS", 1)
    file, topic = tmp_path / "token", local_broker.create_topic()

    def rotate(token):
        (tmp_path / "next").write_text(token)
        (tmp_path / "next").replace(file)

    rotate(unsigned_token())
    url = local_broker.url(topic, listener="SASL")
    with Tap(url, oauth_token_file=file, properties={"security.protocol": "sasl_plaintext"}) as tap:
        rotate(unsigned_token(seconds=-3))
        local_broker.stop()  # so that every client has to log in again
        local_broker.start()
        tap.until(lambda: "refused the login" in caplog.text and "a login to Kafka at" in caplog.text, 120)
        rotate(unsigned_token())
        local_broker.produce(topic, clicks([1]))
        assert tap.until(lambda: tap.items, 120).numbers == [1]
        file.unlink()
        tap.until(lambda: "cannot be renewed: [Errno 2]" in caplog.text)


def test_an_expired_token_is_a_refused_login(local_broker, tmp_path):
    (tmp_path / "token").write_text(unsigned_token(seconds=-3))
    plain = {"security.protocol": "sasl_plaintext"}
    assert "refused the login" in failure_of(local_broker, "SASL", plain, oauth_token_file=tmp_path / "token")


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"oauth_token_file": "absent"}, "want of a token.*absent"),
        ({"oauth_token_file": __file__}, "does not hold one bearer token"),
        ({"oauth_token_file": "absent", "properties": {"sasl.mechanism": "PLAIN"}}, "takes no other login"),
        ({"properties": {"sasl.mechanism": "OAUTHBEARER"}}, "needs a source of tokens"),
        ({"properties": {"sasl.mechanism": "AWS_MSK_IAM"}}, "msk_iam_region"),
    ],
)
def test_a_login_that_cannot_work_is_refused_before_connecting(settings, named):
    with pytest.raises(InputError, match=named):
        Tap(NOWHERE, **settings)


class Signer:
    """AWS's signer, noting its tokens. The test broker cannot check one, so it can be swapped for one that it takes."""

    def __init__(self):
        self.tokens, self.swap, self._sign = [], True, MSKAuthTokenProvider.generate_auth_token
        self._lock, self._open = threading.Lock(), True

    def __call__(self, region):
        with self._lock:
            assert self._open
            token, expiry_ms = self._sign(region)
        self.tokens.append(token)
        return unsigned_token() if self.swap else token, expiry_ms

    def close(self):
        """A client that outlives its test must not sign once the made-up credentials are gone."""
        with self._lock:
            self._open = False


@pytest.fixture
def signer(monkeypatch, tmp_path):
    """The AWS SDK sees only made-up static credentials, and can open no connection."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / "absent"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "MADEUPKEY")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up-secret")
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *_, **__: pytest.fail(f"Python looked up {host}"))
    signer = Signer()
    monkeypatch.setattr(MSKAuthTokenProvider, "generate_auth_token", signer)
    yield signer
    signer.close()


def test_every_client_logs_in_to_msk_with_a_token_signed_for_its_region(local_broker, signer):
    assert_every_client_logs_in(local_broker, msk_iam_region="eu-west-1")
    assert len(signer.tokens) >= 4
    for token in signer.tokens:
        query = parse_qs(urlsplit(base64.urlsafe_b64decode(token + "==").decode()).query)
        key, _, *scope = query["X-Amz-Credential"][0].split("/")
        assert (key, scope) == ("MADEUPKEY", ["eu-west-1", "kafka-cluster", "aws4_request"])


def test_the_client_is_told_in_seconds_when_an_msk_token_expires(signer):
    _, expiry = kafka_login.login_properties(KafkaSettings(msk_iam_region="eu-west-1"), {})["oauth_cb"]("")
    assert 0 < expiry - time.time() <= 900


def test_a_signed_token_that_the_broker_refuses_is_a_refused_login(local_broker, signer):
    signer.swap = False
    trust = {"ssl.ca.location": str(local_broker.certificate)}
    failure = failure_of(local_broker, "SASLTLS", trust, msk_iam_region="eu-west-1")
    assert "refused the login" in failure and signer.tokens[-1] not in failure


def test_unusable_aws_credentials_are_a_failed_login(signer, monkeypatch):
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    with pytest.raises(InputError, match=r"login to Kafka failed.*AWS_SECRET_ACCESS_KEY"):
        Tap(NOWHERE, msk_iam_region="eu-west-1")


def test_finding_no_aws_credentials_is_said_plainly(signer, monkeypatch):
    monkeypatch.setattr(MSKAuthTokenProvider, "__load_default_credentials__", lambda: None)
    with pytest.raises(InputError, match="no AWS credentials"):
        Tap(NOWHERE, msk_iam_region="eu-west-1")


def test_without_the_signer_the_extra_is_named(signer, monkeypatch):
    monkeypatch.setitem(sys.modules, "aws_msk_iam_sasl_signer.MSKAuthTokenProvider", None)
    with pytest.raises(InputError, match=r"\[msk\] extra"):
        Tap(NOWHERE, msk_iam_region="eu-west-1")
