"""One real service, with a real worker process, for every test that only needs to run jobs."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from tests.support.paths import SHARED_DATA

if TYPE_CHECKING:  # The GPU tests run where neither of these can be imported.
    import treefold
    from tests.support.servers import ServiceProcess

with suppress(ImportError):
    import xarray

    # Where these are installed, xarray compiles for seconds before each kind of answer.
    xarray.set_options(use_numbagg=False, use_flox=False)


@pytest.fixture(scope="session")
def root(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The service's first root and its writable root."""
    return tmp_path_factory.mktemp("root")


@pytest.fixture(scope="session")
def service(root: Path, tmp_path_factory: pytest.TempPathFactory) -> Iterator["ServiceProcess"]:
    from tests.support.servers import GUEST_TOKEN, TOKEN, ServiceProcess

    roots = [root, SHARED_DATA] if SHARED_DATA.is_dir() else [root]
    folder = tmp_path_factory.mktemp("service")
    (folder / "tokens").write_text(f"default:{TOKEN}\nguest:{GUEST_TOKEN}\n")
    with ServiceProcess(folder, root=roots, writable_root=[root], token_file=folder / "tokens") as process:
        yield process.ready()


@pytest.fixture(scope="session")
def client(service: "ServiceProcess") -> Iterator["treefold.Client"]:
    import treefold

    with treefold.Client(service.url, token=service.token) as client:
        yield client
