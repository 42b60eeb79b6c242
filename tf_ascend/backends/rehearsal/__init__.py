"""The `rehearsal` back end: stock TensorFlow computes, and the adapter's rules decide what may run."""
import os
import sys
from typing import Any, Optional

import tensorflow.compat.v1 as tf

from tf_ascend.backends.on_host import HostWatcher, why_on_host
from tf_ascend.backends.plain import Backend
from tf_ascend.backends.rehearsal.watcher import Numbering, RehearsalWatcher, meet
from tf_ascend.backends.settings import Settings
from tf_ascend.backends.steps import Prepare
from tf_ascend.options.entry import Entry, write_entry
from tf_ascend.target import installation


class Rehearsal(Backend):
    follows_adapter = True

    def __init__(self) -> None:
        self._numbering = Numbering()

    def config_to_execute(self, config: tf.ConfigProto) -> tf.ConfigProto:
        """Where the real adapter is installed, a script may have loaded it; it must not act on the entry."""
        if not (installation.adapter_installed() and Settings(config).entries):
            return config
        copy = tf.ConfigProto.FromString(config.SerializeToString())
        write_entry(copy, Entry({"use_off_line": False}))
        return copy

    def watch(self, config: tf.ConfigProto, graph: tf.Graph, prepare: Prepare, audited: bool) -> Any:
        settings = Settings(config)
        cause = None if settings.wants_host else why_on_host(settings) or _unusable_adapter(settings, audited)
        if settings.offloads and not cause:
            return RehearsalWatcher(settings, self.op_list(), graph, prepare, self._numbering)
        return HostWatcher(settings, graph, prepare, meet, cause, reported=audited or bool(settings.entries),
                           on_signature=lambda: self._numbering.take(settings.release))


def _unusable_adapter(settings: Settings, audited: bool) -> Optional[str]:
    if audited and not settings.ours and "npu_bridge" not in sys.modules:
        return "the script never imports npu_bridge"
    if "ASCEND_OPP_PATH" in os.environ and not installation.op_list_path():
        return f"there is no list of supported ops under ASCEND_OPP_PATH ({installation.opp_root()})"
    return None


BACKEND = Rehearsal()
