"""`rota config`."""

from itertools import chain
from pathlib import Path

import click
import msgspec

from rota.cli.config_file import read_config
from rota.cli.connect import connect
from rota.cli.lazy import Entry, LazyGroup
from rota.cli.output import Cell, count, json_option, say, show, show_json, show_table
from rota.cli.phrases import STATES
from rota.formats.foreign_queues import walk
from rota.model.config import Config
from rota.model.errors import BadInput

COMMANDS = {
    "check": Entry("config:check", "Say whether a file is a valid configuration."),
    "apply": Entry("config:apply", "Put a configuration in force."),
    "show": Entry("config:show_config", "Print the configuration in force."),
    "schema": Entry("config:schema", "Print the JSON Schema of rota.yaml, for editors."),
    "import": Entry("config_import:import_command", "Turn YuniKorn, Volcano or YARN files into a rota.yaml."),
}


@click.group(cls=LazyGroup, sections={"Commands": COMMANDS})
def config() -> None:
    """Check, apply, show or import a configuration."""


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@json_option
def check(file: Path, as_json: bool) -> None:
    """Say whether FILE is a valid configuration. It needs no server, and tries the plugins installed here."""
    configuration, notes = read_config(file)
    _check_plugins(file, configuration)
    queues = [path for path, _ in walk(configuration.root)][1:]
    if as_json:
        show_json({"valid": True, "queues": queues, "notes": notes})
    else:
        show(f"{file} is valid, with {count(len(queues), 'queue') if queues else 'only the default queue'}.")


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--dry-run", is_flag=True, help="Change nothing; say which running and waiting jobs it would touch.")
@json_option
def apply(file: Path, dry_run: bool, as_json: bool) -> None:
    """Put the configuration in FILE in force. A refused file changes nothing."""
    from rota.formats.config import format_config

    configuration, _ = read_config(file)
    change = connect(start=True).apply_config(format_config(configuration), source=file.name, dry_run=dry_run)
    for note in change.notes:
        say(note, color="yellow")
    if as_json:
        show_json(change)
    elif change.applied:
        say(f"{file} is in force.")
    elif change.effects:
        rows: list[list[Cell]] = [[e.job.id, e.job.name, e.job.user, STATES[e.state], e.effect] for e in change.effects]
        show_table(["ID", "NAME", "USER", "STATE", "EFFECT"], rows)
    else:
        show(f"{file} would touch no running or waiting job.")


@click.command("show")
@json_option
def show_config(as_json: bool) -> None:
    """Print the configuration in force."""
    text = connect().config()
    if as_json:
        from rota.formats.documents import parse_document

        show_json(parse_document(text, "rota.yaml").value or {})
    else:
        show("# Every setting has its default.\n{}" if text.strip() == "{}" else text.rstrip("\n"))


@click.command()
def schema() -> None:
    """Print the JSON Schema of rota.yaml, for editors. It needs no server."""
    from rota.formats.config import config_schema

    show(msgspec.json.format(msgspec.json.encode(config_schema()), indent=2).decode())


def _check_plugins(file: Path, configuration: Config) -> None:
    for plugin in chain(*configuration.plugins):
        from rota.plugin_loader import load_plugin  # It loads the engine, and most files name no plugin.

        try:
            load_plugin(plugin)
        except BadInput as error:
            raise BadInput(f"{file}: {error}") from None
