"""A job's life: accepted, stored, run, published and expired."""
