"""Profiling a part of a script."""
