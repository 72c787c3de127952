"""The ways to run any reducer on a device. None of them knows an op's name."""
