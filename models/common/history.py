"""What a checkpoint was trained on and with. A run that is resumed with other settings starts a new stretch."""
import contextlib
import json
from pathlib import Path
from typing import Any, Dict, List

# It holds `first_step`, `first_sample`, `data` (a fingerprint), `data_path`, `first_weights` (a digest), `preset`,
# `api` and SETTINGS. A key that is absent is not known.
Stretch = Dict[str, Any]

SETTINGS = ("batch_size", "ranks", "learning_rate", "seed", "dropout", "precision_mode")  # They change the weights.


def until(history: List[Stretch], step: int) -> List[Stretch]:
    """Returns the stretches that led to the checkpoint of this step."""
    return [stretch for stretch in history if stretch["first_step"] < step]


def samples_at(history: List[Stretch], step: int, assumed_batch: int) -> int:
    """Returns how many samples had been trained on at this step, on all ranks together."""
    if not history:
        return 0
    last = history[-1]
    batch = last["batch_size"] * last["ranks"] if "batch_size" in last else assumed_batch
    return int(last["first_sample"] + (step - last["first_step"]) * batch)


def changes(earlier: Stretch, now: Stretch) -> str:
    """Names the settings that differ, as in "seed from 0 to 7"."""
    return ", ".join(f"{name} from {earlier[name]} to {now[name]}" for name in SETTINGS
                     if name in earlier and earlier[name] != now[name])


def extended(history: List[Stretch], now: Stretch) -> List[Stretch]:
    if history and history[-1] == {**now, **{name: history[-1][name] for name in ("first_step", "first_sample")}}:
        return history
    return [*history, now]


def from_summaries(rank_folder: Path, step: int) -> List[Stretch]:
    """Returns the history of a checkpoint of release 0.1.0, which kept a few settings in summary.json only."""
    stretch = {"first_step": 0, "first_sample": 0}
    for path in (rank_folder / "summary.json", *rank_folder.glob("earlier/*/summary.json")):
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            summary = json.loads(path.read_bytes())
            if summary["first_step"] < summary["steps"] == step and not summary["performance"]:
                names = ("preset", "api", "batch_size", "ranks", "learning_rate", "seed")
                return [{**stretch, **{name: summary[name] for name in names}}]
    return [stretch]
