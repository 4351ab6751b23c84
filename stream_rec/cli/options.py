"""Options that several commands share."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from stream_rec.cli.applicable import refuse_inapplicable
from stream_rec.settings.text import parse_value

Handler = Callable[..., Any]
_FLAGS = "stream_rec.flags"


def with_settings(handler: Handler) -> Handler:
    """Adds --config and --set, and calls the handler with the loaded `settings`. Put it nearest the function."""

    @click.option(
        "--config",
        type=click.Path(path_type=Path),
        envvar="STREAM_REC_CONFIG",
        metavar="FILE",
        help="Settings in TOML.",
    )
    @click.option("--set", "assignments", multiple=True, metavar="KEY=VALUE", help="One setting, such as model.dim=32.")
    @wraps(handler)
    def load_then_handle(config: Path | None, assignments: tuple[str, ...], **arguments: Any) -> Any:
        from stream_rec.settings.loading import load_settings

        context = click.get_current_context()
        overrides = dict(map(parse_assignment, assignments)) | context.meta.get(_FLAGS, {})
        settings = load_settings(config, overrides)
        refuse_inapplicable(str(context.command.name), context.params, overrides)
        return handler(settings=settings, **arguments)

    return load_then_handle


def setting_flag(flag: str, key: str, metavar: str, help: str) -> Callable[[Handler], Handler]:
    """A flag that is short for `--set KEY=VALUE`, on a command that has `with_settings`."""

    def remember(context: click.Context, _: click.Parameter, value: str | None) -> None:
        if value is not None:
            context.meta.setdefault(_FLAGS, {})[key] = value

    return click.option(flag, metavar=metavar, expose_value=False, callback=remember, help=f"{help}  [{key}]")


def parse_assignment(text: str) -> tuple[str, object]:
    key, equals, value = text.partition("=")
    if not equals:
        raise click.BadParameter("write KEY=VALUE, such as model.dim=32", param_hint="--set")
    return key.strip(), parse_value(value)


listen_flag = setting_flag("--listen", "http.listen", "HOST:PORT", "Where queries are answered.")
metrics_listen_flag = setting_flag("--metrics-listen", "http.metrics_listen", "HOST:PORT", "Where metrics are served.")
json_flag = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
