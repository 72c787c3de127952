"""Every setting of the service and the cluster's roles. Each is also a TREEFOLD_* variable."""

import ipaddress
import json
import os
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

from pydantic import BaseModel, BeforeValidator, ByteSize, ConfigDict, Field, SecretStr, ValidationError

from treefold_engine.errors import TreefoldError, brief, invalid, suggest
from treefold_engine.settings import GIB, MIB, DeviceName, Limits, PlanSettings

DEFAULT_CALLER = "default"
"""The name of the one user of a service that has no token file."""


def _locations(value: Any) -> list[str]:
    """Absolute paths and URLs, from a list, or from a variable's JSON list or comma-separated text."""
    if isinstance(value, str):
        value = _json_list(value) if value.startswith("[") else value.split(",")
    items = value if isinstance(value, list | tuple) else [value]
    return [_location(item) for item in items if str(item).strip()]


def _json_list(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        raise ValueError(f'{brief(text)} is no JSON list. Write ["a", "b"], or a,b.') from None


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _location(value: Any) -> str:
    text = str(value).strip()
    return text if "://" in text else os.path.abspath(os.path.expanduser(text))


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


Locations: TypeAlias = Annotated[list[str], BeforeValidator(_locations)]
Count: TypeAlias = Annotated[int, Field(ge=1)]
Seconds: TypeAlias = Annotated[float, Field(gt=0, le=1e9)]
Size: TypeAlias = Annotated[ByteSize, Field(ge=1)]
Port: TypeAlias = Annotated[int, Field(ge=0, le=65535)]


class RoleSettings(BaseModel):
    """What the service, the scheduler and the workers have in common."""

    model_config = ConfigDict(frozen=True, defer_build=True, extra="forbid", validate_default=True)

    tls_dir: Path | None = None
    log_level: Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(_lower)] = "info"
    worker_ttl: Seconds = 60


class SchedulerSettings(RoleSettings):
    host: str = "127.0.0.1"
    port: Port = 8786


class WorkerSettings(RoleSettings):
    scheduler: str | None = None
    host: str | None = None
    port: Port = 0
    threads: Count | None = None
    worker_memory: Size | None = None
    gpu: bool = False


class Settings(RoleSettings):
    """The service. docs/settings.md explains each field."""

    root: Locations = Field(default_factory=list)
    writable_root: Locations = Field(default_factory=list)
    state: Path = Path(".treefold")
    storage: Annotated[str, BeforeValidator(_location)] | None = None

    host: str = "127.0.0.1"
    port: Port = 8000
    token: SecretStr | None = None
    token_file: Path | None = None
    no_auth: bool = False

    scheduler: str | None = None
    workers: Count | None = None
    threads: Count | None = None
    worker_memory: Size | None = None

    device: DeviceName = PlanSettings.device
    task_memory: Size | None = None
    leaf_bytes: Size = ByteSize(PlanSettings.leaf_bytes)
    device_memory: Size = ByteSize(PlanSettings.device_memory)

    max_body_bytes: Size = ByteSize(8 * MIB)
    max_upload_bytes: Size = ByteSize(64 * GIB)
    max_nesting: Annotated[int, Field(ge=4, le=200)] = 48
    max_rank: Count = Limits.max_rank
    max_chunk_bytes: Size = ByteSize(Limits.max_chunk_bytes)
    max_files: Count = Limits.max_files
    max_groups: Count = Limits.max_groups
    max_tasks: Count = Limits.max_tasks
    max_result_bytes: Size = ByteSize(Limits.max_result_bytes)
    quota: Size = ByteSize(4 * Limits.max_result_bytes)
    max_running: Count = 16
    max_queue: Count = 1000

    retention: Seconds = 7 * 24 * 3600
    drain_timeout: Annotated[float, Field(ge=0, le=1e9)] = 20
    open_timeout: Seconds = 120
    submit_timeout: Seconds = 20
    no_workers_timeout: Seconds = 900

    def plan_settings(self, worker_memory: int | None, threads: int) -> PlanSettings:
        """Every thread of a worker may run a task at once, beside the states that wait to be merged."""
        fitting = worker_memory // threads // 4 if worker_memory else PlanSettings.task_memory
        return PlanSettings(
            task_memory=int(self.task_memory or min(PlanSettings.task_memory, fitting)),
            leaf_bytes=int(self.leaf_bytes),
            device=self.device,
            device_memory=int(self.device_memory),
            limits=Limits(**{name: int(getattr(self, name)) for name in _LIMITS}),
        )


_LIMITS = [name for name in Limits.__dataclass_fields__ if name in Settings.model_fields]
_OF_A_DEPLOYMENT = (
    "state",
    "storage",
    "host",
    "port",
    "token",
    "token_file",
    "no_auth",
    "scheduler",
    "tls_dir",
)

SettingsT = TypeVar("SettingsT", bound=RoleSettings)


def load_role(role: type[SettingsT], **flags: Any) -> SettingsT:
    """Flags win over variables. A flag that is None, False or an empty list was not given."""
    return _loaded(role, flags)


def _loaded(role: type[SettingsT], flags: dict[str, Any], ignored: tuple[str, ...] = ()) -> SettingsT:
    for name in flags:
        if name not in role.model_fields:
            raise invalid(f"Unknown setting {brief(name)}. {suggest(name, role.model_fields)}", name)
    given = {
        name: value for name, value in flags.items() if not (value is None or value is False or value == [])
    }
    variables = {name.upper(): value for name, value in os.environ.items()}
    names = (name for name in role.model_fields if name not in ignored)
    inherited = {name: value for name in names if (value := variables.get(f"TREEFOLD_{name.upper()}"))}
    try:
        return role(**inherited | given)
    except ValidationError as error:
        problem = error.errors()[0]
    name = str(problem["loc"][0])
    from treefold_engine.job.wording import complaint  # Its package builds the job's model, which takes time.

    subject = f"The setting {name} (TREEFOLD_{name.upper()})"
    raise invalid(complaint(subject, [problem], secret=name == "token"), name)


def load_settings(**flags: Any) -> Settings:
    return load_role(Settings, **flags)


def load_private_settings(**flags: Any) -> Settings:
    """For one user's own jobs, which must not join a deployment's cluster or take its folders."""
    return _loaded(Settings, flags, ignored=_OF_A_DEPLOYMENT)


def check_roots(settings: Settings) -> None:
    for root in (*settings.root, *settings.writable_root):
        if "://" in root:
            _check_url(root, is_written=root in settings.writable_root)
        elif not Path(root).is_dir():
            raise invalid(f"The root {root} is not a folder. Create or mount it, or name another.", "root")


def _check_url(root: str, is_written: bool) -> None:
    from treefold_workers.storage import locate

    try:
        location = locate(root)
    except TreefoldError as error:
        raise invalid(error.detail, "root") from None
    if is_written and not location.writable:
        raise invalid(f"{root} is on a web server, which can only be read. Give it as --root.", "root")
