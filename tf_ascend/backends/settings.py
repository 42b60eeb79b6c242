"""What a session's config means to the adapter."""
from typing import Any, FrozenSet, Optional

from tf_ascend.graph.candidates import Mode
from tf_ascend.graph.support import OpList
from tf_ascend.options import entry as entries
from tf_ascend.options import rules
from tf_ascend.options.table import OPTIONS
from tf_ascend.target.release import target_release


class Settings:
    def __init__(self, config: Any) -> None:
        self.release = target_release()
        self.entries = entries.read_entries(config, self.release)
        self.entry = entries.merge(self.entries)
        self.values: rules.Values = {}
        for entry in self.entries:
            self._read(entry)
        rewrites = config.graph_options.rewrite_options
        self.remapping = _is_on(rewrites, "remap", rewrites.remapping)
        self.inlining = _is_on(rewrites, "function", rewrites.function_optimization) and (
            not config.graph_options.optimizer_options.do_function_inlining)  # That comes before the adapter.

    def __getitem__(self, key: str) -> Any:
        return self.values.get(key, OPTIONS[key].default)

    @property
    def ours(self) -> bool:
        return self.entry.ours

    @property
    def wants_host(self) -> bool:
        """Whether the user asked for the host."""
        switched_off = not self["use_off_line"] and "use_off_line" not in self.entry.misread
        return switched_off or self["job"] in ("ps", "default")

    @property
    def offloads(self) -> bool:
        return bool(self.entries) and self["use_off_line"] and not self.wants_host

    @property
    def dynamic_mode(self) -> Optional[str]:
        return self["dynamic_graph_execute_mode"] if self["dynamic_input"] else None

    @property
    def has_gears(self) -> bool:
        return bool(self["input_shape"] and self["dynamic_dims"])

    def mode(self, ops: OpList, dynamic_mode: Optional[str], seen_functions: FrozenSet[str] = frozenset()) -> Mode:
        """Each new signature makes the adapter mark all functions that the graph has by then."""
        return Mode(ops, mixed=self["mix_compile_mode"], lazy=dynamic_mode == "lazy_recompile",
                    device_input=self["enable_data_pre_proc"], remapping=self.remapping,
                    marked_functions=seen_functions if self.inlining else frozenset())

    def _read(self, entry: entries.Entry) -> None:
        """A later entry wins key by key, but for a few keys that each entry resets or that need their switch."""
        for key in ("job",) if self.release.since("6.3.RC2") else ("job", "precision_mode"):
            self.values.pop(key, None)
        for key, value in rules.read_by(entry.values, self.release).items():
            if entry.ours or entry.values.get("dynamic_input") or "dynamic_input" not in OPTIONS[key].read_with:
                self.values[key] = value


def _is_on(rewrites: Any, name: str, switch: int) -> bool:
    """Whether TensorFlow runs one of its graph optimisers."""
    if rewrites.disable_meta_optimizer:
        return False
    return name in rewrites.optimizers if rewrites.optimizers else switch != rewrites.OFF
