"""Freeing the device graphs of a part of a script."""
