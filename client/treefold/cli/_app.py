"""The list of commands."""

from typing import Annotated

import typer

from treefold._local import EmbeddedService
from treefold.cli import _inspect, _jobs, _reduce, _roles
from treefold.cli._command import Command
from treefold_engine import __version__

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"treefold {__version__}")
        raise typer.Exit


@app.callback()
def _treefold(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Exact, fast reductions over large arrays. Try `treefold demo`."""


def demo() -> None:
    """Take a short tour, on generated data."""
    service = EmbeddedService()  # It loads while the tour does.
    from treefold.cli._demo import run_demo

    run_demo(service)


for command in (
    _reduce.reduce,
    _inspect.info,
    _jobs.submit,
    _jobs.jobs,
    _jobs.fetch,
    _jobs.refresh,
    _jobs.cancel,
    demo,
):
    app.command(cls=Command)(command)
app.command(cls=Command, context_settings={"allow_extra_args": True, "ignore_unknown_options": True})(
    _roles.serve
)
for rarer in (_roles.scheduler, _roles.worker, _roles.certs, _roles.health, _inspect.kernel):
    app.command(cls=Command)(rarer)
