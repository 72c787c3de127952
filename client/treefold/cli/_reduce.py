"""`treefold reduce`: flags to a job."""

import functools
import math
from typing import Annotated, Any

from treefold.cli import _spelling as spelling
from treefold.cli._groups import group_keys
from treefold.cli._operands import array_field, named_by_variables, operand_fields, weights_field
from treefold.cli._ops import Ops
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
from treefold.cli._space import moved, new_places, shapes_key
from treefold_engine.errors import TreefoldError, invalid


def reduce(
    files: Annotated[list[str], argument("A file, store or URL. Several, or a glob, are joined.", "FILE...")],
    op: Annotated[Texts, option("Ops, such as mean,std.", metavar="OPS")] = None,
    axis: Annotated[
        Texts, option("Dimensions to reduce. Default: all.", "--axis", "--dim", metavar="DIMS")
    ] = None,
    variable: Annotated[
        Texts, option("The variable; two for cov, corr.", "-v", "--variable", metavar="NAME")
    ] = None,
    of: Annotated[Texts, option("An expression to reduce: 'tas > 303.15'.", "--of", metavar="EXPR")] = None,
    variables: Annotated[Texts, option("Reduce each of these, or '*'.", metavar="NAMES")] = None,
    keep_names: Annotated[
        bool, option("Name outputs after their variables, by default all.", "-k", "--keep-names")
    ] = False,
    inputs: Annotated[
        Texts, option("A further source for expressions.", "--input", metavar="NAME=SOURCE")
    ] = None,
    out: Out = None,
    operand: Annotated[Texts, option("Another operand, for cov and corr.", metavar="SOURCE")] = None,
    concat: Annotated[Text, option("The dimension to join files along.", metavar="DIM")] = None,
    file_labels: Annotated[
        Texts, option("Label a new --concat: a list, or a date's pattern in the names.", metavar="%Y%m%d")
    ] = None,
    overlap: Annotated[Text, option("Whose values count where files overlap.", metavar="first|last")] = None,
    units: Annotated[Text, option("Convert each file's values to these units.", metavar="UNITS")] = None,
    missing: Annotated[Texts, option("Stored values that are missing, or none.", metavar="VALUES")] = None,
    scale: Annotated[float | None, option("Multiply stored values by this.", metavar="X")] = None,
    offset: Annotated[float | None, option("Then add this.", metavar="X")] = None,
    branch: Annotated[Text, option("Of an Icechunk repository. Default: main.", metavar="NAME")] = None,
    tag: Annotated[Text, option("Read this tag instead.", metavar="NAME")] = None,
    snapshot: Annotated[Text, option("Read this snapshot instead.", metavar="ID")] = None,
    sel: Annotated[Texts, option("Select by label: time=2000:2009.", metavar="DIM=RANGE")] = None,
    isel: Annotated[Texts, option("Select by position: time=0:10.", metavar="DIM=RANGE")] = None,
    rolling: Annotated[Texts, option("A trailing window; missing until full.", metavar="DIM=SIZE")] = None,
    center: Annotated[bool, option("Centre the rolling window.", "--center")] = False,
    coarsen: Annotated[Texts, option("Whole blocks: lat=4,lon=4.", metavar="DIM=SIZE")] = None,
    scan: Annotated[Text, option("A running result along this dimension.", metavar="DIM")] = None,
    groupby: Annotated[
        Texts, option("A name, date part or expression. Each makes a dimension.", metavar="KEY")
    ] = None,
    freq: Annotated[
        Texts, option("Resample --groupby (default: time): YS, MS, 5D.", metavar="PERIOD")
    ] = None,
    bins: Annotated[Texts, option("Cut --groupby into intervals; histogram's bins.", metavar="EDGES")] = None,
    labels: Annotated[Text, option("Group by an array of labels.", metavar="SOURCE")] = None,
    labels_axis: Annotated[Texts, option("The axes that --labels lies along.", metavar="DIMS")] = None,
    shapes: Annotated[Text, option("Group by polygons, labelled by a property.", metavar="FILE:NAME")] = None,
    cover: Annotated[Text, option("Whole cells for --shapes.", metavar="center|touched")] = None,
    regrid: Annotated[
        Text, option("First go to this file's grid, or a global one.", metavar="FILE|DEGREES")
    ] = None,
    points: Annotated[
        Text, option("First interpolate to a CSV's lat and lon.", metavar="FILE[:INDEX]")
    ] = None,
    regrid_method: Annotated[Text, option("conservative, bilinear, nearest or mode.", metavar="NAME")] = None,
    min_coverage: Annotated[
        float | None, option("Missing below this valid share of a cell.", metavar="X")
    ] = None,
    weights: Annotated[Text, option("An expression, a SOURCE or coslat[:NAME].", metavar="EXPR")] = None,
    where: Annotated[Text, option("Leave out cells where this is zero or missing.", metavar="EXPR")] = None,
    q: Annotated[Texts, option("For quantile: 0.9, or 0.1,0.5,0.9.", "-q", "--q", metavar="Q")] = None,
    ddof: Annotated[Text, option("For var, std, cov and corr.", metavar="N")] = None,
    method: Annotated[Text, option("For quantile and median, as in NumPy.", metavar="NAME")] = None,
    per: Annotated[Text, option("For slope: day, year, ...", metavar="UNIT")] = None,
    fair: Annotated[bool, option("For crps: the unbiased form.", "--fair")] = False,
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
    compress: Annotated[bool, option("Compress a .zarr or .nc output.", "--compress")] = False,
    refreshable: Annotated[bool, option("Keep its states for `treefold refresh`.", "--refreshable")] = False,
    append_only: Annotated[bool, option("Promise that the Zarr store only grows.", "--append-only")] = False,
    plan: PlanOnly = False,
    as_json: AsJson = False,
    url: Url = None,
    token: Token = None,
    workers: Workers = None,
    threads: Threads = None,
) -> None:
    """Run one job, on --url or else embedded.

    A SOURCE is FILE, FILE:VARIABLE, or the name of a variable in the first file. --where and --weights take
    a SOURCE or an expression.
    """
    places = new_places(regrid, points, regrid_method, min_coverage, files[0])
    reduces = axis or rolling or coarsen or scan or groupby or freq or labels or shapes or weights
    if not spelling.items(op) and (reduces or not (places or of)):
        raise invalid("--op needs an op, such as mean.")
    stored: dict[str, Any] = {
        "uri": files if len(files) > 1 else files[0],
        "decode": not no_decode,
        "strict": strict,
    }
    if append_only:
        stored["append_only"] = True
    if concat is not None:
        stored["concat"] = spelling.dimension(concat)
    if file_labels:
        stored["labels"] = spelling.file_labels(file_labels)
    if missing:
        stored["missing"] = spelling.missing_values(missing)
    optional = {"overlap": overlap and overlap.lower(), "units": units, "scale": scale, "offset": offset}
    optional |= {"branch": branch, "tag": tag, "snapshot": snapshot}
    stored |= {field: value for field, value in optional.items() if value is not None}
    job = operand_fields(
        stored, of, variable, variables, [spelling.source(text, files[0]) for text in operand or ()]
    )
    named = spelling.by_dimension(inputs, "--input", "truth=era5.zarr")
    job["inputs"] = (
        job.get("inputs", {}) | {name: spelling.source(named[name], files[0]) for name in named} or None
    )
    axes = None if axis is None else [spelling.dimension(text) for text in spelling.items(axis)]
    window, axes = _window(rolling, center, coarsen, axes)
    parameters = {
        "q": spelling.one_or_more([spelling.number(text, "--q") for text in spelling.items(q)]),
        "ddof": None if ddof is None else spelling.number(ddof, "--ddof"),
        "method": method,
        "per": per,
        "fair": fair or None,
        "dtype": dtype,
    }
    job |= {"isel": spelling.positions(isel), "device": device, "deadline": deadline}
    job |= {"compress": compress or None, "refreshable": refreshable or None}
    job |= {
        "where": where and array_field(where, files[0]),
        "axis": axes,
        "window": window,
        "scan": None if scan is None else spelling.dimension(scan),
        "skipna": skipna,
        "keepdims": keepdims or None,
    }
    with connect(url, token, device=device and device.lower(), workers=workers, threads=threads) as client:
        ops = Ops(client, spelling.items(op))
        described = functools.cache(lambda: client.info(files[0])["variables"])
        edges = spelling.by_key(bins)
        if None in edges and ops.taking("bins"):
            parameters["bins"] = spelling.edges(edges.pop(None))
        if rolling and window and min_count is None:
            for name in ops.taking("bins"):
                raise invalid(
                    f"--op {name} cannot leave partial windows missing. Allow them with --min-count 0."
                )
            min_count = math.prod(window["size"].values())
        job["min_count"] = min_count
        job["op"] = ops.with_parameters(parameters) or None
        job["groupby"] = group_keys(
            groupby, spelling.by_key(freq), edges, labels, labels_axis, files[0], shapes_key(shapes, cover)
        )
        job["sel"] = spelling.labels(sel, described()) if sel else None
        job["weights"] = weights and weights_field(weights, files[0], described)
        if keep_names:
            job = named_by_variables(job)
        if places:
            job = moved(job, *places, described)
        try:
            run_job(client, job, out, overwrite=overwrite, plan_only=plan, as_json=as_json)
        except TreefoldError as error:
            if error.field == "source" and "Set `variable`" in error.detail:
                error.add_hint("Say what to reduce, with --of or --variable.")
            raise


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
    rolled = spelling.sizes(rolling, "--rolling")
    blocks = spelling.sizes(coarsen, "--coarsen")
    if both := rolled.keys() & blocks.keys():
        raise invalid(f"--rolling and --coarsen both name {min(both)!r}. Run one after the other.")
    window: dict[str, Any] = {"size": rolled | blocks}
    if blocks:
        window["stride"] = blocks
    if rolled:
        window["padding"] = dict.fromkeys(rolled, "same_lower" if center else "trailing")
    return window, axes
