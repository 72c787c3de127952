"""Refusals say what a value must be, in our words."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.service.rig import refusal
from treefold_engine.errors import TreefoldError
from treefold_engine.job import JobRequest, parse_job
from treefold_service.settings import Settings, load_settings

FOREIGN = re.compile(r"should|Input|valid |validation|Value error|instance of|Error|parse|tag |cannot be \W")
KEYS = ["uri", "data", "dims", "coords", "name", "q", "size", "padding", "by", "bins", "start", "coslat", "x"]
LEAVES = st.sampled_from([None, True, -1, 2**70, 1.5, float("inf"), "", "x", "x" * 5000])
VALUES = st.recursive(
    LEAVES,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=2),
)


@settings(derandomize=True, deadline=None, max_examples=400)
@given(st.sampled_from(list(JobRequest.model_fields)), VALUES)
def test_no_job_is_refused_in_a_library_s_words(field, value):
    try:
        parse_job({"source": "a.nc", "op": "sum", field: value})
    except TreefoldError as error:
        assert not FOREIGN.search(error.detail), error.detail


def test_no_setting_is_refused_in_a_library_s_words():
    refused = []
    for name in Settings.model_fields:
        for value in ("[soon", -1, 1.5, {"a": 1}):
            try:
                load_settings(**{name: value})
            except TreefoldError as error:
                refused.append(error.detail)
    assert [detail for detail in refused if FOREIGN.search(detail)] == []
    assert "The setting max_queue (TREEFOLD_MAX_QUEUE) must be at least 1, not -1." in refused


@pytest.mark.parametrize(
    ("path", "detail"),
    [
        ("/v1/jobs?limit=2000", "The parameter limit must be at most 1000, not '2000'."),
        ("/v1/jobs?limit=few", "The parameter limit must be a whole number, not 'few'."),
        ("/v1/jobs/1?wait=inf", "The parameter wait must be a finite number, not 'inf'."),
        ("/v1/sources", "The parameter uri is required."),
    ],
)
def test_a_parameter_is_told_what_it_must_be(team, path, detail):
    assert refusal(team.http.get(path), 422, "invalid_request") == detail
