"""The lazy dataset: xarray's calls, recorded as one job.

A `Value` is what is known of an array before it is computed, beside the `Node` that spells it. The modules
of functions turn values into values, `objects` gives them xarray's methods, and `running` sends the job.
"""
