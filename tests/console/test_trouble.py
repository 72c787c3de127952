"""Trouble is shown where it arose, in the form's words, and for as long as it lasts."""

from tests.support.console import key
from tests.support.servers import eventually

MISTAKES = [
    ({"job.sel.lat": "from 80"}, "“from 80” selects nothing from 'lat'"),
    ({"job.sel.lat": "34-36"}, "For a range, type 34 to 36."),
    ({"job.sel.lat": "-5:36"}, "For a range, type -5 to 36."),
    ({"job.sel.time": "2001-01:2001-06"}, "For a range, type 2001-01 to 2001-06."),
    ({"job.sel.time": "2001-13"}, "is not a date"),
    ({"job.sel.lat": "north"}, "give a number"),
    ({"step0.min_count": "some"}, "“Fewest valid values” must be a whole number"),
    ({"step0.key.0.by": "lat", "step0.key.1.by": "time", "step0.key.1.freq": "Z"}, "Cannot resample"),
    ({"input.0.file": "nowhere.nc", "step0.of.0": "t2m"}, "nowhere.nc does not exist"),
]


def check_refusal(page, control, words):
    page.settled()
    page.click("#outlook", words)
    assert page.has_focus(key(control))
    said = page.find("#field-error", words).text
    assert not any(word in said for word in ("isel", "min_count", "{", "`", "'start'", "groupby"))


def test_a_mistake_is_told_at_its_control_in_the_form_s_words(page):
    page.open("climate.nc", "t2m")
    page.tick("job.more", "step0.more", "step0.add-key", "add-input")
    for typed, words in MISTAKES:
        page.fill(typed)
        check_refusal(page, next(name for name in reversed(typed) if name != "step0.of.0"), words)
        page.fill(dict.fromkeys(typed, ""))
    page.tick("step0.all-ops", "step0.op.corr")
    check_refusal(page, "step0.of.1", "takes 2 operands")


def test_a_window_needs_a_size_and_tells_what_it_leaves_out(page):
    page.open("climate.nc", "t2m")
    page.tick("step0.mode.rolling")
    page.click("#run")
    check_refusal(page, "step0.size.time", "Give a size")
    assert page.shown() is None
    page.tick("step0.mode.blocks")
    page.fill({"step0.size.lon": "0"})
    check_refusal(page, "step0.size.lon", "at least 1")
    page.fill({"step0.size.lon": "3", "step0.size.lat": "3"})
    assert page.find("#plan .notes", "the last 2 of the 8 positions along 'lon'").text.count("leave out") == 1


def test_a_refused_action_is_brought_into_view(page, root):
    (root / "passing.nc").hardlink_to(root / "climate.nc")
    page.resize(1440, 500)
    page.open("passing.nc", "t2m")
    page.tick("step0.axis.time", "refreshable")
    page.start()
    page.drawn()
    (root / "passing.nc").unlink()
    for button, words in (("#refresh", "Refresh"), ("#again", "Run again")):
        page.click(button)
        error = page.find("#job-error", f"{words} did not work, so this is still the earlier job")
        assert "passing.nc" in error.text
        assert page.is_in_view(error)


def test_word_of_an_outage_goes_when_the_service_is_back(page):
    page.open("climate.nc", "t2m")
    page.tick("step0.axis.time")
    page.start()
    page.drawn()
    with page.offline():
        page.tick("step0.op.max")
        for selector in ("#again", "[aria-label='Zoom in']", "[aria-label='Download mean as CSV']"):
            page.click(selector)
        page.click("#trail button")
        for part in (
            "#compose-error",
            "#job-error",
            ".viewer .error",
            "#result > div > .error",
            "#files-note",
        ):
            page.find(part, "does not answer")
    page.planned("max")
    eventually(lambda: "does not answer" not in page.find("main").text)
    page.find("#job-error", "Run again did not work")
