"""Labels: dates and calendars, finding and comparing labels, and sorting them into groups."""
