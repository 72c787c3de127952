"""Custom reducers written as Python functions, traced to the text that the service reads."""

from treefold._tracing import numpy_calls as numpy_calls
