"""`treefold reduce`: flags to a job."""

from typing import Annotated, Any

from treefold.cli import _spelling as spelling
from treefold.cli._options import (
    AsJson,
    Out,
    Overwrite,
    PlanOnly,
    Text,
    Texts,
    Threads,
    Token,
    Url,
    Workers,
    argument,
    option,
)
from treefold.cli._running import connect, run_job
from treefold_engine.errors import invalid

TAKE_Q = ("quantile",)
TAKE_DDOF = ("var", "std", "cov", "corr")
TAKE_NO_DTYPE = ("min", "max", "all", "any", "count", "argmin", "argmax")
LATITUDES = ("lat", "latitude", "nav_lat")


def reduce(
    files: Annotated[
        list[str], argument("A file, store or s3:// URL. Several, or a glob, are joined.", "FILE...")
    ],
    op: Annotated[list[str], option("Ops, such as mean,std.", metavar="OPS")],
    axis: Annotated[
        Texts, option("Dimensions to reduce. Default: all.", "--axis", "--dim", metavar="DIMS")
    ] = None,
    variable: Annotated[
        Texts, option("The variable; two for cov, corr.", "-v", "--variable", metavar="NAME")
    ] = None,
    out: Out = None,
    operand: Annotated[Texts, option("Another operand, for cov and corr.", metavar="SOURCE")] = None,
    concat: Annotated[Text, option("The dimension to join files along.", metavar="DIM")] = None,
    sel: Annotated[Texts, option("Select by label: time=2000:2009.", metavar="DIM=RANGE")] = None,
    isel: Annotated[Texts, option("Select by position: time=0:10.", metavar="DIM=RANGE")] = None,
    rolling: Annotated[Texts, option("A trailing window. See --min-count.", metavar="DIM=SIZE")] = None,
    center: Annotated[bool, option("Centre the rolling window.", "--center")] = False,
    coarsen: Annotated[Texts, option("Whole blocks: lat=4,lon=4.", metavar="DIM=SIZE")] = None,
    groupby: Annotated[
        Text, option("A coordinate, variable or date part: time.month.", metavar="NAME")
    ] = None,
    freq: Annotated[Text, option("Resample --groupby (default: time): YS, MS, 5D.", metavar="PERIOD")] = None,
    bins: Annotated[Texts, option("Cut --groupby into intervals.", metavar="EDGES")] = None,
    labels: Annotated[Text, option("Group by an array of labels.", metavar="SOURCE")] = None,
    labels_axis: Annotated[Texts, option("The axes that --labels lies along.", metavar="DIMS")] = None,
    weights: Annotated[Text, option("A source, or coslat[:COORDINATE].", metavar="SOURCE")] = None,
    where: Annotated[Text, option("Leave out cells where this is zero or missing.", metavar="SOURCE")] = None,
    q: Annotated[Texts, option("For quantile: 0.9, or 0.1,0.5,0.9.", "-q", "--q", metavar="Q")] = None,
    ddof: Annotated[Text, option("For var, std, cov and corr.", metavar="N")] = None,
    dtype: Annotated[Text, option("The result's dtype.", metavar="NAME")] = None,
    skipna: Annotated[
        bool | None, option("Leave out NaN. Default: by source.", "--skipna/--no-skipna")
    ] = None,
    min_count: Annotated[int | None, option("With fewer valid elements, give NaN.", metavar="N")] = None,
    keepdims: Annotated[bool, option("Keep reduced axes at length 1.", "--keepdims")] = False,
    no_decode: Annotated[bool, option("Read stored values, without the CF rules.", "--no-decode")] = False,
    strict: Annotated[bool, option("Fail on an absent Zarr chunk.", "--strict")] = False,
    device: Annotated[Text, option("cpu or gpu.", metavar="NAME", envvar="TREEFOLD_DEVICE")] = None,
    deadline: Annotated[float | None, option("Give up after this long.", metavar="SECONDS")] = None,
    overwrite: Overwrite = False,
    plan: PlanOnly = False,
    as_json: AsJson = False,
    url: Url = None,
    token: Token = None,
    workers: Workers = None,
    threads: Threads = None,
) -> None:
    """Run one job, on --url or else embedded.

    A SOURCE is FILE, FILE:VARIABLE, or the name of a variable in the first file.
    """
    stored: dict[str, Any] = {
        "uri": files if len(files) > 1 else files[0],
        "decode": not no_decode,
        "strict": strict,
    }
    if concat is not None:
        stored["concat"] = spelling.dimension(concat)
    operands = [{**stored, "variable": name} for name in spelling.items(variable)] or [stored]
    operands += [spelling.source(text, files[0]) for text in operand or ()]
    axes = None if axis is None else [spelling.dimension(text) for text in spelling.items(axis)]
    window, axes = _window(rolling, center, coarsen, axes)
    job: dict[str, Any] = {
        "source": operands if len(operands) > 1 else operands[0],
        "op": _ops(spelling.items(op), spelling.items(q), ddof, dtype),
        "axis": axes,
        "window": window,
        "groupby": _groups(groupby, freq, bins, labels, labels_axis, files[0]),
        "where": None if where is None else spelling.source(where, files[0]),
        "isel": spelling.positions(isel),
        "skipna": skipna,
        "min_count": min_count,
        "keepdims": keepdims or None,
        "device": device,
        "deadline": deadline,
    }
    with connect(url, token, device=device and device.lower(), workers=workers, threads=threads) as client:
        if sel or weights == "coslat":
            variables = client.info(files[0])["variables"]
            job["sel"] = spelling.labels(sel, variables)
        if weights == "coslat":
            job["weights"] = {"coslat": _latitude(variables)}
        elif weights is not None:
            is_coslat = weights.startswith(("coslat:", "coslat="))
            job["weights"] = {"coslat": weights[7:]} if is_coslat else spelling.source(weights, files[0])
        run_job(client, job, out, overwrite=overwrite, plan_only=plan, as_json=as_json)


def _ops(names: list[str], q: list[str], ddof: str | None, dtype: str | None) -> list[dict[str, Any]]:
    """A parameter goes to the ops that take it. If none does it goes to all, for the service to explain."""
    if not names:
        raise invalid("--op needs an op, such as mean.")
    ops: list[dict[str, Any]] = [{"name": name} for name in names]

    def give(parameter: str, value: Any, takers: list[dict[str, Any]]) -> None:
        for op in takers or ops:
            op[parameter] = value

    if q:
        fractions = [spelling.number(text, "--q") for text in q]
        give("q", fractions if len(q) > 1 else fractions[0], [o for o in ops if o["name"].lower() in TAKE_Q])
    if ddof is not None:
        give("ddof", spelling.number(ddof, "--ddof"), [o for o in ops if o["name"].lower() in TAKE_DDOF])
    if dtype is not None:
        give("dtype", dtype, [o for o in ops if o["name"].lower() not in TAKE_NO_DTYPE])
    return ops


def _window(rolling: Texts, center: bool, coarsen: Texts, axes: Any) -> tuple[dict[str, Any] | None, Any]:
    """The window, and the axes that are left: `--rolling 5 --axis time` means `--rolling time=5`."""
    if center and not rolling:
        raise invalid("--center goes with --rolling.")
    if not (rolling or coarsen):
        return None, axes
    bare = spelling.items(rolling or coarsen)
    if axes and not (rolling and coarsen) and len(bare) == 1 and bare[0].isdecimal():
        spelled = [f"{axis}={bare[0]}" for axis in axes]
        rolling, coarsen, axes = rolling and spelled, coarsen and spelled, None
    rolled, blocks = spelling.sizes(rolling, "--rolling"), spelling.sizes(coarsen, "--coarsen")
    if both := rolled.keys() & blocks.keys():
        raise invalid(f"--rolling and --coarsen both name {min(both)!r}. Run one after the other.")
    window: dict[str, Any] = {"size": rolled | blocks}
    if blocks:
        window["stride"] = blocks
    if rolled:
        window["padding"] = dict.fromkeys(rolled, "same_lower" if center else "trailing")
    return window, axes


def _groups(by: Text, freq: Text, bins: Texts, labels: Text, labels_axis: Texts, first_file: str) -> Any:
    groups: dict[str, Any] = {
        "by": "time" if by is None and freq is not None else by,
        "freq": freq,
        "bins": [spelling.number(edge, "--bins") for edge in spelling.items(bins)] or None,
        "labels": None if labels is None else spelling.source(labels, first_file),
        "axis": [spelling.dimension(text) for text in spelling.items(labels_axis)] or None,
    }
    return {key: value for key, value in groups.items() if value is not None} or None


def _latitude(variables: dict[str, Any]) -> str:
    names = {name.lower(): name for name in variables}
    for name in LATITUDES:
        if name in names:
            return str(names[name])
    raise invalid(f"Name the latitude, as in --weights coslat:y. The file has: {', '.join(names.values())}.")
