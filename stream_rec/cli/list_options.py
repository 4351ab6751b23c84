"""Command-line options, made from the declarations in `settings.queries`."""

from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, Literal, get_args, get_origin

import click

from stream_rec.cli.options import Handler
from stream_rec.settings.queries import OPTIONS, Parameter
from stream_rec.settings.text import parse_value


def list_options(parameters: Mapping[str, Parameter] = OPTIONS) -> Callable[[Handler], Handler]:
    """Adds an option for each parameter, and calls the handler with those that were given as the dict `options`."""

    def decorate(handler: Handler) -> Handler:
        @wraps(handler)
        def gather_then_handle(**arguments: Any) -> Any:
            values = {name: arguments.pop(name) for name in parameters}
            options = {name: value for name, value in values.items() if value not in (None, (), {})}
            return handler(options=options, **arguments)

        for name, parameter in reversed(list(parameters.items())):
            _option(name, parameter)(gather_then_handle)
        return gather_then_handle

    return decorate


def _option(name: str, parameter: Parameter) -> Callable[[Handler], Handler]:
    kind, origin = parameter.kind, get_origin(parameter.kind)
    how: dict[str, Any] = {"multiple": origin in (tuple, dict)}
    if origin is dict:
        how["callback"] = lambda context, option, texts: _table(texts, get_args(kind)[1])
    elif origin is Literal:
        how["type"] = click.Choice(get_args(kind))
    elif kind is bool:
        how |= {"is_flag": True, "default": None}
    elif kind in (int, float):
        how["type"] = kind
    help = parameter.description + (" Repeat for more." if how["multiple"] else "")
    flag = parameter.flag or f"--{name.replace('_', '-')}"
    return click.option(flag, name, metavar=parameter.metavar, help=help, **how)


def _table(texts: tuple[str, ...], kind: type) -> dict[str, object]:
    """Reads KEY=VALUE pairs. A key whose value is a number may be an expression, and so hold `=` itself."""
    numeric, table = kind in (int, float), {}
    for text in texts:
        key, equals, value = text.rpartition("=") if numeric else text.partition("=")
        try:
            if not equals:
                raise ValueError
            table[key.strip()] = kind(value) if numeric else parse_value(value)
        except ValueError:
            raise click.BadParameter(f"{text!r} does not end in ={'NUMBER' if numeric else 'VALUE'}") from None
    return table
