"""Every kind of finding, in one module per subject. A code never changes its meaning."""
import os
from typing import Dict, Optional

from tf_ascend.findings.catalogue import chip, config, graph, jobs, logs, machine, precision, source
from tf_ascend.findings.model import NOTE, Finding, Kind

SUBJECTS = (config, graph, chip, source, jobs, precision, machine, logs)
CATALOGUE: Dict[str, Kind] = {kind.code: kind for subject in SUBJECTS for kind in subject.KINDS}


def finding(
    code: str, message: str, where: Optional[str] = None, *, severity: Optional[str] = None, mend: Optional[str] = None
) -> Finding:
    """A finding with its kind's severity and fix, unless given. `TF_ASCEND_IGNORE` turns it into a note."""
    kind = CATALOGUE[code]
    ignored = code in os.environ.get("TF_ASCEND_IGNORE", "").replace(",", " ").split()
    return Finding(code, NOTE if ignored else severity or kind.severity, message, mend or kind.mend, where)
