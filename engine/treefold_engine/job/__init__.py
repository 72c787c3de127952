"""A job as its caller wrote it, checked as far as that is possible without its sources."""

from treefold_engine.job.model import JobRequest, parse_job

__all__ = ["JobRequest", "parse_job"]
