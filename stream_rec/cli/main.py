"""The `stream-rec` command. Each subcommand imports what is heavy only when it runs."""

import gc
from importlib import import_module
from typing import Any

import click

from stream_rec.errors import StreamRecError
from stream_rec.process.limits import fit_thread_pools
from stream_rec.settings.queries import LIST_QUERIES

_COMMANDS = {
    "demo": "demo:command",
    "check": "check:command",
    "send": "send:command",
    "run": "run:command",
    "serve": "serve:command",
    **{query.path: f"queries:{query.name}" for query in LIST_QUERIES.values()},
    "placement": "queries:placement",
    "vector": "queries:vector",
    "report": "report:command",
    "export": "export:command",
    "user": "lookups:user",
    "item": "lookups:item",
    "inspect": "inspect:command",
    "rollback": "rollback:command",
    "evaluate": "evaluate:command",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module, name = _COMMANDS[cmd_name].split(":")
        command: click.Command = getattr(import_module(f"stream_rec.cli.{module}"), name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        fit_thread_pools()
        gc.set_threshold(50_000)  # at the default of 700, the collector takes a fifth of the time that imports take
        try:
            return super().invoke(ctx)
        except StreamRecError as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="stream-rec", prog_name="stream-rec")
def main() -> None:
    """Fresh recommendations from a stream of clicks."""
