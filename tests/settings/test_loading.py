import re

import pytest

from stream_rec.cli.options import parse_assignment
from stream_rec.errors import InputError
from stream_rec.settings.declarations import declarations, section_of
from stream_rec.settings.loading import load_settings
from stream_rec.settings.root import Settings
from tests.support.settings_page import PAGE, page


@pytest.fixture
def toml(tmp_path):
    def write(text):
        (tmp_path / "settings.toml").write_text(text)
        return tmp_path / "settings.toml"

    return write


def refusal(*arguments):
    with pytest.raises(InputError) as caught:
        load_settings(*arguments)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def test_flags_beat_the_environment_which_beats_the_file(toml, monkeypatch):
    file = toml("[snapshot]\nevery = 1\nkeep = 4\nkeep_hours = 5\n")
    monkeypatch.setenv("STREAM_REC_SNAPSHOT__EVERY", "2")
    monkeypatch.setenv("STREAM_REC_SNAPSHOT__KEEP", "7")
    snapshot = load_settings(file, {"snapshot.every": "3"}).snapshot
    assert (snapshot.every, snapshot.keep, snapshot.keep_hours) == (3, 7, 5)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[snapshot]\nevry = 1", "unknown setting 'snapshot.evry'; did you mean snapshot.every?"),
        ("dim = 32", "did you mean model.dim?"),
        ("[modle]\ndim = 32", "did you mean model?"),
        ("[source.topics.clicks]\nusr = 'a'", "did you mean source.topics.NAME.user?"),
        ("[model]\ndim = 33", "setting model.dim: Input should be a multiple of 16"),
        (f"[model]\nmax_users = {10**20}", "setting model.max_users: Input should be less than"),
        ("[model", "is not valid TOML"),
    ],
)
def test_a_bad_file_gets_one_line_that_names_the_key(toml, text, expected):
    assert expected in refusal(toml(text))


def test_a_missing_file_is_named(tmp_path):
    assert "absent.toml: No such file" in refusal(tmp_path / "absent.toml")


@pytest.mark.parametrize("variable", ["STREAM_REC_SNAPSHOT__EVRY", "STREAM_REC_SNAPSHOT_EVERY", "STREAM_REC_EVERY"])
def test_a_misspelt_variable_is_refused_with_the_right_spelling(monkeypatch, variable):
    monkeypatch.setenv(variable, "5")
    assert refusal() == f"unknown environment variable {variable}; did you mean STREAM_REC_SNAPSHOT__EVERY?"


def test_the_variables_that_kubernetes_sets_for_a_service_are_no_error(monkeypatch):
    for name in ("PORT", "SERVICE_HOST", "SERVICE_PORT_HTTP", "PORT_8080_TCP_ADDR", "REPLICAS_PORT_80_TCP"):
        monkeypatch.setenv(f"STREAM_REC_{name}", "1")
    assert load_settings() == Settings()


@pytest.mark.parametrize("secret", ["12345", "1e3", "1.50", "True", "null", '"quoted"', "[1]", "{a"])
def test_a_secret_that_looks_like_json_arrives_unchanged_and_is_never_shown(monkeypatch, secret):
    for key in ("SOURCE__KAFKA__PROPERTIES__SASL_PASSWORD", "SNAPSHOT__S3__SECRET_ACCESS_KEY", "HTTP__TOKEN"):
        monkeypatch.setenv(f"STREAM_REC_{key}", secret)
    settings = load_settings()
    held = [settings.source.kafka.properties["sasl.password"], settings.snapshot.s3["secret_access_key"]]
    assert [value.get_secret_value() for value in (*held, settings.http.token)] == [secret] * 3
    assert secret not in repr([*held, settings.http.token])


@pytest.mark.parametrize("client", ["kafka", "registry"])
def test_a_clients_properties_take_dotted_names_and_numbers(toml, client):
    file = toml(f"[source.{client}.properties]\nmax.retries = 3\n")
    properties = getattr(load_settings(file, {f"source.{client}.properties.a.b_c": "d"}).source, client).properties
    assert {name: value.get_secret_value() for name, value in properties.items()} == {"max.retries": "3", "a.b.c": "d"}


def test_an_s3_option_may_be_a_boolean(toml):
    options = load_settings(toml("[snapshot.s3]\nvirtual_hosted_style_request = true\n")).snapshot.s3
    assert options["virtual_hosted_style_request"].get_secret_value() == "true"


def test_a_value_under_a_misspelt_key_is_not_shown():
    assert "hunter2" not in refusal(None, {"http.tokn": "hunter2"})


@pytest.mark.parametrize(("text", "paths"), [("userId", ("userId",)), ('["a", "b.c"]', ("a", "b.c"))])
def test_a_list_setting_takes_one_value_or_json_from_flags_and_the_environment(monkeypatch, text, paths):
    assert load_settings(None, dict([parse_assignment(f"source.mapping.user={text}")])).source.mapping.user == paths
    monkeypatch.setenv("STREAM_REC_SOURCE__MAPPING__USER", text)
    monkeypatch.setenv("STREAM_REC_SOURCE__TOPICS__VIEWS__USER", text)
    source = load_settings().source
    assert source.mapping.user == source.mapping_for("views").user == paths


def test_an_ipv6_address_in_a_flag_stays_text():
    assert load_settings(None, dict([parse_assignment("http.listen=[::1]:80")])).http.listen == "[::1]:80"


def test_every_setting_has_a_description():
    assert [key for key, field in declarations(Settings) if not field.description and not section_of(field)] == []


def test_the_docs_page_is_current():
    assert PAGE.read_text() == page(), "run `python -m scripts.settings_page`"


def test_the_example_on_the_docs_page_loads(toml):
    example = re.search(r"```toml\n(.*?)```", PAGE.read_text(), re.DOTALL)[1]
    assert load_settings(toml(example)).snapshot.every == 60


@pytest.mark.parametrize("key", ["runtime.rejections_mb", "snapshot.lease_seconds", "snapshot.follow_seconds"])
def test_infinity_is_refused_where_it_cannot_work(key):
    with pytest.raises(InputError, match=f"setting {key}: .*finite"):
        load_settings(None, {key: "inf"})
