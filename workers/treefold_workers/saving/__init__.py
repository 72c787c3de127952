"""Never reading twice: tasks save what they have made, and a later try or a refresh recalls it.

`naming` says which work is the same work, `saver` runs tasks and saves, and `recall` turns a stage into what
is left of it. The `records` that they exchange are the job's `checkpoints`.
"""
