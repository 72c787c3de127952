"""Prints what the image installs: the dependencies, every format's extra, and the extras that are named."""

import sys
import tomllib
from pathlib import Path

ON_REQUEST = {"gpu", "test", "lint", "bench"}

project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
extras = project["optional-dependencies"]
print(*project["dependencies"], sep="\n")
for name in [*sorted(extras.keys() - ON_REQUEST), *sys.argv[1:]]:
    print(*extras[name], sep="\n")
