"""Settings from flags, the environment and a TOML file, in that order of precedence."""

import os
import re
import tomllib
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails
from pydantic_settings import BaseSettings, EnvSettingsSource

from stream_rec.errors import InputError
from stream_rec.settings.declarations import declarations
from stream_rec.settings.model import ModelSettings
from stream_rec.settings.placements import PlacementSettings
from stream_rec.settings.root import Origin, Settings
from stream_rec.settings.text import parse_value

PREFIX = "STREAM_REC_"
CONFIG_VARIABLE = f"{PREFIX}CONFIG"

# Kubernetes gives every pod such variables for a Service whose name starts with "stream-rec".
_SERVICE_LINK = re.compile(r"(?!.*__).*_(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT(_\d+_(TCP|UDP|SCTP)(_\w+)?)?)")


class _Shape(BaseSettings, Settings):  # type: ignore[misc]
    """Tells pydantic-settings which variables to look for."""


class _Variables(EnvSettingsSource):
    def decode_complex_value(self, field_name: str, field: FieldInfo, value: Any) -> object:
        return parse_value(value)


def load_settings(
    config_file: Path | None = None, overrides: Mapping[str, object] | None = None, content: bytes | None = None
) -> Settings:
    """`overrides` has dotted keys, such as {"model.dim": 32}. Raises InputError with a one-line message.

    `content` is the file's, if it has been read already.
    """
    tree = _merged(_from_file(config_file, content), _from_environment())
    for key, value in (overrides or {}).items():
        for name in reversed(key.split(".")[1:]):
            value = {name: value}
        tree = _merged(tree, {key.split(".")[0]: value})
    settings = validated(tree)
    if config_file is not None and config_file.is_file():  # a pipe cannot be read twice
        settings._origin = Origin(config_file.absolute(), overrides)
    return settings


def overlaid(stored: Mapping[str, Any], given: ModelSettings) -> ModelSettings:
    """A stored model's settings, except for those that the user has set."""
    return validated({"model": {**stored, **given.model_dump(exclude_unset=True)}}).model


def variable_name(key: str) -> str:
    return PREFIX + key.upper().replace(".", "__")


def validated(tree: dict[str, Any]) -> Settings:
    try:
        return Settings.model_validate(tree)
    except ValidationError as error:
        raise InputError(_explained(error.errors()[0])) from None


def _from_file(path: Path | None, content: bytes | None) -> dict[str, Any]:
    if path is None:
        return {}
    try:
        return tomllib.loads((path.read_bytes() if content is None else content).decode("utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read the settings file {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"the settings file {path} is not valid TOML: {error}") from None


def _from_environment() -> dict[str, Any]:
    sections = {variable_name(section) for section in Settings.model_fields}
    for variable in os.environ:
        name = variable.upper()
        ours = name.startswith(PREFIX) and name != CONFIG_VARIABLE and not _SERVICE_LINK.fullmatch(name)
        if ours and name.partition("__")[0] not in sections:
            raise InputError(_unknown_variable(variable))
    return _Variables(_Shape, env_prefix=PREFIX, env_nested_delimiter="__", env_ignore_empty=True)()


def _merged(lower: dict[str, Any], upper: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(lower)
    for key, value in upper.items():
        both_tables = isinstance(value, Mapping) and isinstance(lower.get(key), dict)
        merged[key] = _merged(lower[key], value) if both_tables else value
    return merged


def _explained(problem: ErrorDetails) -> str:
    """Names the key and never the value, which may be a secret."""
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] != "extra_forbidden":
        return f"setting {key}: {problem['msg'].removeprefix('Value error, ')}"
    if variable_name(key) in os.environ:
        return _unknown_variable(variable_name(key))
    return f"unknown setting {key!r}; {_hint(_nearest_key(key))}"


def _unknown_variable(variable: str) -> str:
    nearest = _nearest_key(variable.upper().removeprefix(PREFIX).lower().replace("__", "."))
    return f"unknown environment variable {variable}; {_hint(nearest and variable_name(nearest))}"


def _nearest_key(key: str) -> str | None:
    keys = [declared for declared, _ in declarations(Settings)]
    if key.startswith("placements."):
        table, _, name = key.rpartition(".")
        return next((f"{table}.{near}" for near in get_close_matches(name, PlacementSettings.model_fields)), None)
    misplaced = [declared for declared in keys if declared.rpartition(".")[2] == key.rpartition(".")[2]]
    return next(iter(misplaced or get_close_matches(key, keys, n=1)), None)


def _hint(nearest: str | None) -> str:
    return f"did you mean {nearest}?" if nearest else "docs/settings.md lists them all"
