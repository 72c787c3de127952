"""Arrays that are read box by box, whatever stores them: their interface, views and evaluation."""
