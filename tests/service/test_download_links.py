"""Links that give a file without a token."""

from tests.support.servers import GUEST_TOKEN
from treefold_service.jobs.download_links import MOST_WAITING


def test_a_link_is_made_for_the_job_s_caller_and_works_once(service):
    job = service.submit(60, source={"data": [1, 2]}, op=["sum", "max"])
    links = f"/v1/jobs/{job['id']}/links"
    assert service.as_caller(GUEST_TOKEN).post(links).status_code == 404
    assert service.http.post(links, params={"format": "png"}).json()["field"] == "format"

    answers = [service.http.post(f"{links}?output=sum&format=json") for _ in range(MOST_WAITING + 1)]
    assert answers.pop().json()["code"] == "busy"
    anyone = service.as_caller(None)
    for url in (answer.json()["url"] for answer in answers):
        file = anyone.get(url)
        assert (file.json(), file.headers["cache-control"]) == (3, "no-store")
        assert anyone.get(url).status_code == 404
