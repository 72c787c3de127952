"""A job's ops as one reducer: its state, how elements enter it, how states merge, and its outputs."""
