import pytest

from treefold_workers.saving import saver


@pytest.fixture(autouse=True)
def saving_everything(monkeypatch):
    """These tasks take less time than a save."""
    monkeypatch.setattr(saver, "WORK_PER_SAVE", 0)
