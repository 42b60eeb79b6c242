"""Rehearsing in the chip's float16: when it is on, what it finds, and the search for a fix."""
