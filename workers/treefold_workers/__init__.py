"""What runs on a worker. `data` and `compute` meet only in `binding` and `tasks`."""

import sys

from treefold_workers.moved import FormerNames

sys.meta_path.insert(0, FormerNames())
