"""Ops of the AI CPU."""
