import linecache

import tf_ascend
from tests.training.helpers import pasted_config

LAZY = {"dynamic_input": ("b", True), "dynamic_graph_execute_mode": ("s", b"lazy_recompile")}
MIXED = {"mix_compile_mode": ("b", True)}


def by_hand(**typed):
    """The vendor's recipe, which tf_ascend monitors but never changes."""
    tf_ascend.config_proto()  # Loads the back end.
    config = pasted_config(**typed)
    config.graph_options.rewrite_options.remapping = config.graph_options.rewrite_options.OFF
    return config


def found(code):
    """The findings of one code, of which there must be some, each at a line that ends in `# here`."""
    findings = [finding for finding in tf_ascend.report()["findings"] if finding["code"] == code]
    assert findings, tf_ascend.report()["findings"]
    for finding in findings:
        path, _, line = finding["where"].rpartition(":")
        assert linecache.getline(path, int(line)).endswith("# here\n"), finding
    return findings


def complaints():
    return [finding["code"] for finding in tf_ascend.report()["findings"] if finding["severity"] != "note"]
