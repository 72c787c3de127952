import pytest

from tests.service.rig import Rig
from tests.support.servers import ServiceProcess
from treefold_service.cluster.certs import write_certificates


@pytest.fixture(scope="session")
def rig(tmp_path_factory):
    return Rig(tmp_path_factory.mktemp("rig"))


@pytest.fixture(scope="session")
def team(rig, tmp_path_factory):
    """A service with faults on call, tight limits and two callers. `team.http` is ann."""
    folder = tmp_path_factory.mktemp("team")
    (folder / "tokens").write_text("# The team\nann:ann-secret\n\nbob: bob:secret\n")
    with ServiceProcess(
        folder,
        rig.env,
        **rig.settings,
        state=rig.root / "state",
        token="ann-secret",
        token_file=folder / "tokens",
        worker_memory="512MiB",
        task_memory="64MiB",
        max_body_bytes="100KiB",
        max_upload_bytes="4MiB",
        max_running=3,
        max_queue=5,
        max_tasks=500,
    ) as service:
        yield service.ready()


@pytest.fixture(scope="session")
def bob(team):
    return team.as_caller("bob:secret")


@pytest.fixture(scope="session")
def tls_dir(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    write_certificates(folder)
    return folder
