import pytest

from stream_rec.errors import InputError
from stream_rec.http import tokens
from stream_rec.http.access import guard_for, personal_guard_for
from stream_rec.settings.http import HttpSettings
from tests.support.serving import serving, status_of


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def test_a_token_is_rotated_through_its_file_with_no_restart(model, tmp_path, monkeypatch):
    monkeypatch.setattr(tokens, "REREAD_SECONDS", 0)
    file = tmp_path / "token"
    file.write_text("old\n")
    with serving(lambda: model, token_file=file) as server:

        def accepted():
            offers = ("old", "new", "old new")
            return [each for each in offers if status_of(server.address, "/v1/trending", headers=bearer(each)) == 200]

        assert accepted() == ["old"]
        file.write_bytes(b"\xef\xbb\xbfold\r\n\r\nnew\r\n")
        assert accepted() == ["old", "new"]
        file.write_text("new")
        assert accepted() == ["new"]
        file.unlink()
        assert accepted() == [] and status_of(server.address, "/v1/trending") == 401


def test_the_setting_holds_several_tokens(model):
    with serving(lambda: model, token="old\nnew") as server:
        statuses = [status_of(server.address, "/v1/trending", headers=bearer(each)) for each in ("old", "new", "o")]
    assert statuses == [200, 200, 401]


def test_a_token_file_that_is_missing_stops_the_start(tmp_path):
    with pytest.raises(InputError, match="holds no token"):
        guard_for(HttpSettings(token_file=tmp_path / "token"), "127.0.0.1")


def test_one_token_cannot_serve_both_purposes():
    with pytest.raises(InputError, match="must differ"):
        personal_guard_for(HttpSettings(token="one\ntwo", personal_token="two"))


@pytest.mark.parametrize("origin", ["img.example", "https://a.example; script-src *", "*", "https://a.example/x"])
def test_an_origin_for_pictures_is_only_an_origin(origin):
    with pytest.raises(ValueError, match="pattern"):
        HttpSettings(image_origins=[origin])
