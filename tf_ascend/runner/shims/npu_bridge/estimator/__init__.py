"""Ops of the vendor, and the package `npu`."""
