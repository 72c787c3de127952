"""Logs as one JSON object per line on standard error."""

import json
import logging
import sys
from datetime import UTC, datetime

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}
_DASK_LOGGERS = {
    "distributed": logging.WARNING,
    "distributed.client": logging.CRITICAL,
    "distributed.worker.state_machine": logging.ERROR,
}


class JsonLines(logging.Formatter):
    """Whatever a call passes as `extra`, such as the job's id, becomes a key."""

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **{key: value for key, value in vars(record).items() if key not in _STANDARD},
        }
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return json.dumps(entry, default=str)


def configure(level: str) -> None:
    """Call this after Dask is imported: importing it installs a handler of its own."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(JsonLines())
    logging.basicConfig(handlers=[handler], level=max(logging.WARNING, _number(level)), force=True)
    logging.captureWarnings(True)
    logging.getLogger("treefold_service").setLevel(_number(level))

    # Dask reports every failed task and lost connection at length. The service says what they mean for a job.
    dask_level = {"debug": logging.INFO, "error": logging.CRITICAL}.get(level, logging.WARNING)
    for name, quietest in _DASK_LOGGERS.items():
        logger = logging.getLogger(name)
        logger.handlers.clear()
        logger.propagate = True
        logger.setLevel(dask_level if level == "debug" else max(dask_level, quietest))
    logging.getLogger("distributed.worker").addFilter(
        lambda record: not str(record.msg).startswith(("Compute Failed", "Run Failed"))
    )


def _number(level: str) -> int:
    return logging.getLevelNamesMapping()[level.upper()]
