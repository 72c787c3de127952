from tests.support.archives import CLIMATE, commit, new_repository
from tests.support.servers import ServiceProcess


def test_a_job_reads_the_snapshot_that_it_was_accepted_with_even_after_a_restart(rig, tmp_path):
    repository = new_repository(rig.root / "repository")
    ones = CLIMATE.fillna(0) * 0 + 1
    first = commit(ones, repository)
    gate = rig.gate()
    with ServiceProcess(tmp_path, rig.env, **rig.settings) as service:
        job = service.ready().submit(source="repository", op=gate.op)
        gate.reached()
        service.kill()
        second = commit(ones * 2, repository)
        gate.open()
        service.start()
        resumed = service.ready().job(job, 60)
        fresh = service.submit(60, source="repository", op=gate.op)
    for ended, snapshot, value in ((resumed, first, 1), (fresh, second, 2)):
        assert ended["snapshots"] == {f"{rig.root}/repository branch main": snapshot}
        assert [output["values"] for output in ended["outputs"].values()] == [value * ones.tas.size]
