"""The SDK's one kind of warning."""


class TreefoldWarning(UserWarning):
    """Something that a job noticed and went on from, such as absent chunks."""
