"""`treefold info` and `kernel`: look at a file, or at generated code. Neither needs a cluster."""

import json
import os
from typing import Annotated, Any, Final

from treefold.cli import _spelling as spelling
from treefold.cli._options import AsJson, Text, Texts, Token, Url, argument, option
from treefold.cli._printing import say, table
from treefold.cli._running import remote
from treefold_engine.errors import brief, invalid, suggest
from treefold_service import process_tuning

TARGETS: Final = ("llvm", "asm", "ptx")


def info(
    file: Annotated[str, argument("A file, store or URL.", "FILE")],
    as_json: AsJson = False,
    url: Url = None,
    token: Token = None,
) -> None:
    """Show a file's variables, shapes, chunks and dimensions."""
    if url:
        with remote(url, token) as client:
            description = client.info(file)
    else:
        from treefold_workers.sources import describe
        from treefold_workers.storage import Access

        process_tuning.after_imports()
        description = describe(file, Access(roots=(os.getcwd(),), anywhere=True))
    if as_json:
        print(json.dumps(description, indent=2))
        return
    rows = [_row(name, variable) for name, variable in description["variables"].items()]
    say(f"{description['uri']} ({description['format']}{_joining(description)})")
    say(*table([("VARIABLE", "DTYPE", "SHAPE", "CHUNKS", "UNITS"), *rows]))


def _joining(description: dict[str, Any]) -> str:
    files = description["files"]
    if "concat" in description:
        return f", {files:,} files joined along {description['concat']}"
    if "problem" in description:
        return f", the first of {files:,} files. {description['problem']}"
    return f", {files:,} files" if files > 1 else ""


def _row(name: str, variable: dict[str, Any]) -> tuple[str, ...]:
    shape = variable.get("shape") or ()
    dims = variable.get("dims")
    sizes = [f"{dim}: {size}" for dim, size in zip(dims, shape, strict=True)] if dims else map(str, shape)
    chunks = " x ".join(map(str, variable.get("chunks") or ()))
    units = variable.get("problem") or (variable.get("attrs") or {}).get("units", "")
    return name or "-", variable.get("dtype") or "", f"({', '.join(sizes)})", chunks, str(units)


def kernel(
    op: Annotated[str, option("An op's name, or its JSON, as for a custom reducer.", metavar="OP")],
    dtype: Annotated[Texts, option("Each operand's dtype. Default: float32.", metavar="NAME")] = None,
    target: Annotated[Text, option("llvm (default), asm or ptx.", metavar="NAME")] = "llvm",
) -> None:
    """Print an op's generated kernels, as one module."""
    from treefold_engine.job import parse_job
    from treefold_workers.compute.kernels.listing import kernel_listing

    chosen = next((name for name in TARGETS if name == str(target).lower()), None)
    if chosen is None:
        raise invalid(f"Unknown target {brief(target)}. {suggest(str(target), TARGETS)}")
    try:
        spec = json.loads(op) if op.lstrip().startswith("{") else op
    except ValueError as error:
        raise invalid(f"--op is not JSON: {error}.") from None
    (parsed,) = parse_job({"source": "-", "op": spec}).ops
    print(kernel_listing(parsed, spelling.items(dtype) or ["float32"], chosen))
