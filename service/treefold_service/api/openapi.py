"""The OpenAPI document. Routes read their bodies themselves, so the bodies are described here."""

from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from treefold_engine.job import JobRequest
from treefold_engine.job.dataset import DatasetRequest, ShapesRequest
from treefold_service.api import models
from treefold_service.api.gate import PRIVATE
from treefold_service.api.problems import documented

SCHEMAS = "#/components/schemas/"

EXAMPLES = {
    "inline": {
        "summary": "Column sums of inline data",
        "value": {"source": {"data": [[1, 2], [3, 4]], "dtype": "int32"}, "op": "sum", "axis": 0},
    },
    "climatology": {
        "summary": "A monthly climatology",
        "value": {
            "source": {"uri": "era5.zarr", "variable": "t2m"},
            "op": ["mean", {"name": "std", "ddof": 1}],
            "groupby": "time.month",
        },
    },
    "rolling": {
        "summary": "A rolling mean of three",
        "value": {
            "source": {"data": [1.0, 2.0, "NaN", 4.0, 5.0]},
            "op": "mean",
            "skipna": True,
            "window": {"size": [3], "padding": "trailing"},
        },
    },
    "custom": {
        "summary": "A custom reducer that counts values over a threshold",
        "value": {
            "source": {"data": [1, 5, 9]},
            "op": {"name": "over", "init": "k = 0", "lift": "k = int64(x > 4)", "merge": "k = a.k + b.k"},
        },
    },
}


def _body(media_type: str, **content: Any) -> dict[str, Any]:
    return {"requestBody": {"required": True, "content": {media_type: content}}}


JOB_BODY = _body("application/json", schema={"$ref": f"{SCHEMAS}JobRequest"}, examples=EXAMPLES)
DATASET_BODY = _body("application/json", schema={"$ref": f"{SCHEMAS}DatasetRequest"})
SHAPES_BODY = _body("application/json", schema={"$ref": f"{SCHEMAS}ShapesRequest"})
NPY_BODY = _body("application/octet-stream", schema={"type": "string", "format": "binary"})


def answers(model: type[BaseModel], description: str, status: int = 200) -> dict[int | str, dict[str, Any]]:
    """By name only, so that no schema is built until the document is asked for."""
    schema = {"$ref": SCHEMAS + model.__name__}
    return {status: {"description": description, "content": {"application/json": {"schema": schema}}}}


def document(app: FastAPI) -> dict[str, Any]:
    result = get_openapi(title=app.title, version=app.version, description=app.description, routes=app.routes)
    answered = (models.JobPage, models.Upload, models.Workers, models.Ops, models.Health, models.Readiness)
    _, schemas = models_json_schema(
        [(model, "validation") for model in (JobRequest, DatasetRequest, ShapesRequest, *answered)],
        ref_template=SCHEMAS + "{model}",
    )
    result["components"] = {
        "schemas": schemas["$defs"],
        "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
    }
    for path, operations in result["paths"].items():
        for operation in operations.values():
            statuses = [403]
            if path.startswith(PRIVATE):
                operation["security"] = [{"token": []}]
                statuses.append(401)
            if "parameters" in operation or "requestBody" in operation:
                statuses.append(422)
            operation["responses"] |= {str(status): entry for status, entry in documented(*statuses).items()}
    return result
