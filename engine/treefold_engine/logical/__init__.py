"""The logical plan: a job as a small graph of arrays. Nodes know dimensions and dtypes, and no labels."""
