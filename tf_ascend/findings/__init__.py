"""The catalogue of findings, and the report of a run."""
from tf_ascend.findings.catalogue import CATALOGUE, finding
from tf_ascend.findings.model import ABORT, ERROR, NOTE, WARNING, AdapterError, Finding, Kind

__all__ = ["ABORT", "CATALOGUE", "ERROR", "NOTE", "WARNING", "Finding", "Kind", "AdapterError", "finding"]
