"""Options that several commands take."""

from typing import Annotated, Any, TypeAlias

import typer


def option(help: str, *names: str, metavar: str | None = None, envvar: str | None = None) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, envvar=envvar, show_default=False)


def argument(help: str, metavar: str) -> Any:
    return typer.Argument(help=help, metavar=metavar, show_default=False)


Text: TypeAlias = str | None
Texts: TypeAlias = list[str] | None

Url: TypeAlias = Annotated[Text, option("A running service.", "--url", metavar="URL", envvar="TREEFOLD_URL")]
Token: TypeAlias = Annotated[Text, option("Its token.", "--token", metavar="TEXT", envvar="TREEFOLD_TOKEN")]
Out: TypeAlias = Annotated[
    Text, option("Write a .npy, .nc, .zarr, .csv, .json, .tif or .png.", "-o", "--output", metavar="OUT")
]
Overwrite: TypeAlias = Annotated[bool, option("Replace an existing Zarr store.", "--overwrite")]
AsJson: TypeAlias = Annotated[bool, option("Print JSON.", "--json")]
PlanOnly: TypeAlias = Annotated[bool, option("Print the plan and run nothing.", "--plan")]
Workers: TypeAlias = Annotated[int | None, option("Worker processes on this machine.", metavar="N")]
Threads: TypeAlias = Annotated[int | None, option("Threads per worker.", metavar="N")]
