"""Collective ops."""
