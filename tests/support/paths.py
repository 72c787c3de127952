"""Where tests find the repository, and the real data that may lie beside it."""

import os
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
IMPORT_PATH = os.pathsep.join(filter(None, [str(REPOSITORY), os.environ.get("PYTHONPATH")]))
"""For processes that must import what the tests do."""
SHARED_DATA = REPOSITORY.parent / "shared" / "data"
