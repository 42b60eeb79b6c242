"""The line about training that `run` shows at exit."""
from typing import Any, Dict, Optional


def describe_training(report: Dict[str, Any]) -> Optional[str]:
    """Returns the steps, the loss and the speed, with the place where they were measured; None if nothing trained."""
    training = report["training"]
    steps = training["steps"]
    if not steps:
        return None
    parts = [f"Trained {steps} step{'s' * (steps != 1)}"]
    if training["first_loss"] is not None and training["last_loss"] is not None:
        parts.append(f"loss {float(training['first_loss']):.6g} to {float(training['last_loss']):.6g}")
    if training["skipped_steps"]:
        parts.append(f"{training['skipped_steps']} skipped for overflow")
    place = f"{'on the NPU' if training['device'] == 'npu' else 'on the CPU'} (back end {report['backend']})"
    if training["milliseconds_per_step"] is None:
        return f"{', '.join(parts)}, {place}. Too few to time."
    speed = f"{training['milliseconds_per_step']:,.2f} ms a step"
    if training["samples_per_second"]:
        speed += f" and {training['samples_per_second']:,.1f} samples/s"
    caution = "" if training["device"] == "npu" else ", which says nothing of an NPU"
    return f"{', '.join(parts)}; {speed} {place}{caution}."
