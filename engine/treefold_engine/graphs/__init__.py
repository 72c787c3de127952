"""Binding a graph of positions to the logical plan. Its labels are xarray's business."""
