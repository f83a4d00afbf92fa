"""Stored weeks are trusted by their model's version, so changed numerics must raise it."""

import json

import pytest

from fx_pipeline.features import history
from fx_pipeline.models import state_space
from fx_pipeline.sampling import diagnostics
from tests import golden

RECORDED = json.loads(golden.PATH.read_text())


@pytest.mark.parametrize("name", golden.NAMES)
def test_the_numbers_are_those_of_the_declared_version(name):
    version, numbers = golden.numbers(name)
    advice = f"Raise the version of {name}, and then run `python -m tests.golden`."
    assert not golden.differences(numbers, RECORDED[name]["numbers"]), advice
    assert version == RECORDED[name]["version"], advice


@pytest.mark.parametrize(
    ("module", "constant", "value"),
    [
        (history, "ENTRY_WEEKS", 40),
        (diagnostics, "MAX_R_HAT", 1.05),
        (state_space, "_WEEKS_TO_SET_A_UNIT", 5),
    ],
)
def test_a_change_of_numerics_is_noticed(monkeypatch, module, constant, value):
    monkeypatch.setattr(module, constant, value)
    assert golden.differences(golden.numbers("robust")[1], RECORDED["robust"]["numbers"])
