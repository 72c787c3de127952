"""The planner's tuning numbers. Changing one may change the last bits of var, prod and custom reducers."""

from treefold_engine.settings import MIB

BLOCK_BYTES = {"cpu": 4 * MIB, "gpu": 32 * MIB}
"""Small chunks are read together up to this, so that Python's cost per block is a few per cent."""

SMALL_TASK_BYTES = 16 * MIB
"""Setting up a task takes about a millisecond, a tenth of what decoding and folding this much does."""

SPREAD_TASKS = 8
"""A job of moderate size is still cut into this many leaves, to use several cores."""

MOST_LEAVES = 20_000
"""Past this, leaves grow instead of multiplying, so that the graph stays bounded."""

MOST_TASKS = 50_000
"""Past this, a task runs the trees of several tiles. Each task takes microseconds to list and to send."""

READ_PER_STATE = 8
"""A leaf reads at least this many times its state's size, or filling and merging states would dominate."""

READ_PER_SHARED_STATE = 2
"""The same where order changes no bit, so that the leaves on one thread all fold into one state."""

LARGE_STATE_LEAF_BYTES = 90 * MIB
MOST_LARGE_STATE_LEAVES = 16
"""Even a large state gets a leaf for each so much input, up to this many: folding into it costs far more."""

CACHED_STATE = 2 * MIB
"""A state past this is loaded from memory for each block, so blocks grow until they outweigh it."""

BYTES_PER_RANGE = 32 * 1024
"""Asking a file for one more range takes as long as reading and folding this much of it."""

WORTH_STAGING = 2.5
"""Staging an array reads it twice and writes it once, so it is tried when it would be read this often."""

MOST_REREADING = 3
"""A way that reads its input more often than this loses to any that does not, whatever that one writes."""

LARGE_CHUNK_SHARE = 1 / 16
"""Of a task's memory. A larger chunk may be read in slabs, since its cells' states may not fit beside it."""

COMFORTABLE_STATE = 32 * MIB
"""Tiles shrink to this much state where that reads nothing twice."""

BRANCHES = 8
"""Of each node in a merge tree."""

SMALL_STATE = 4 * MIB
"""States up to this size merge a whole node at a time; larger ones two at a time."""

TOLERATED_REREADING = 1.15
"""How many times over the input may be read for the sake of more tiles, when memory does not force it."""

STRIP_BYTES = {"cpu": 20 * MIB, "gpu": 256 * MIB}
"""Scratch space for a window's states. At 6 MiB, Python took 4 ns an element to launch a CPU's kernels."""

LOAD_PER_THREAD = 4
"""A bundle has this many full leaves for each of a worker's threads. A worker's death loses a few bundles."""

LOAD_PER_WORKER = 1 / 8
"""Or this many times the number of workers, if that is more. About 50 bundles then end in a second."""

LEAST_LOAD = 1 / 16
"""What a leaf counts as, however little it reads."""

SORT_BATCH = 2**17
"""Keys that are sorted at once, so that the temporaries of what is then made of them stay in the cache."""

RANKED_AT_ONCE = 2**17
"""Windows whose ranks are found together, so that NumPy's temporaries stay in the cache."""
