"""Rows that are never held at once: a Dask array's chunks, or a memory map's slices."""
