"""What a worker tells the service, and never a caller."""


class LostRecordError(Exception):
    """A record that was recalled has gone since. Its stage must be recalled anew."""
