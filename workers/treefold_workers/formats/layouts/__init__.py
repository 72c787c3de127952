"""How an array's values lie in storage, and how to get a box of them out. Formats choose a layout."""
