"""Custom reducers written as Python functions, traced to the text that the service reads."""
