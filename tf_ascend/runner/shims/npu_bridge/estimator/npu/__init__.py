"""Estimator, optimizers, hooks and scopes."""
