"""Plans a training run: where it starts, how long it goes on, and whether it may continue a checkpoint."""
import math
from pathlib import Path
from typing import Any, Dict, Optional, Sequence

from absl import logging

import tf_ascend
from datasets.files import BadInput
from datasets.order import Shard
from models.common import checkpoints, flags, history
from models.common.checkpoints import Checkpoint
from models.common.flags import FLAGS
from models.common.model import Model, Preset
from models.common.step import Plan

_TIMED_STEPS_ON_NPU = 1000
_WARM_UP_SHARE = 0.05


def plan(model: Model, saves: Path) -> Plan:
    """Checks the options, the data and the checkpoints, so that bad input is refused before any training."""
    options = flags.session_options()
    tf_ascend.config_proto(**options)
    resumed = checkpoints.newest(saves)
    first = _first_weights(resumed)
    start = resumed or first
    model.classes = start.settings.get("classes", []) if start else []
    data = model.load_training_data()
    model.load_test_data()

    global_batch = FLAGS.batch_size * tf_ascend.size()
    step, past = (resumed.step, resumed.history) if resumed else (0, [])
    samples = history.samples_at(past, step, global_batch)
    # The preset's length and rate are for its own batch on one card.
    preset = model.presets[FLAGS.preset]
    growth = global_batch / preset.defaults["batch_size"]
    rate = FLAGS.learning_rate * (1 if flags.given("learning_rate") else growth ** model.rate_exponent)
    last_step = _last_step(preset, data.samples, step, samples, global_batch)
    now = {
        "first_step": step, "first_sample": samples, "data": data.fingerprint, "data_path": FLAGS.data_path,
        "first_weights": first.digest() if first else past[-1].get("first_weights") if past else None,
        **{name: getattr(FLAGS, name, None) for name in ("preset", "api", *history.SETTINGS)},
        "ranks": tf_ascend.size(), "learning_rate": rate}
    if resumed:
        _check_resume(model, resumed, now, last_step)
    elif first:
        first.check_fits(settings(model, model.shape_flags))
        logging.info("Starting from the weights of %s.", first.prefix)
    new_classes = first is not None and first.settings.get("classes", []) != model.classes
    if new_classes:
        logging.info("Its classes differ, so the last layer is initialized again.")
    return Plan(
        model=model, shard=Shard(FLAGS.batch_size, FLAGS.seed, samples, tf_ascend.rank(), tf_ascend.size()),
        first_step=step, last_step=last_step, learning_rate=rate, warm_up_share=_WARM_UP_SHARE,
        least_warm_up_steps=preset.least_warm_up_steps, options=options, checkpoint_folder=saves,
        resume_from=resumed.prefix if resumed else None, first_weights=first.prefix if first else None,
        new_classes=new_classes, history=history.extended(past, now) if step < last_step else past)


def settings(model: Model, flag_names: Sequence[str]) -> Dict[str, Any]:
    """Returns what a checkpoint must agree in."""
    return {"model": model.name, **{name: FLAGS[name].value for name in flag_names}}


def _first_weights(resumed: Optional[Checkpoint]) -> Optional[Checkpoint]:
    """Returns the checkpoint of --ckpt_path, unless the output's own run is that one or began from it."""
    if not FLAGS.ckpt_path:
        return None
    first = checkpoints.named(Path(FLAGS.ckpt_path))
    if not resumed:
        return first
    if first.prefix.resolve() == resumed.prefix.resolve() or first.digest() == resumed.history[-1].get("first_weights"):
        return None
    raise BadInput(f"{resumed.prefix.parent} holds a run that is not known to have begun from {first.prefix}. To start "
                   "from those weights, name a new --output_path (in a job, train_url). To resume, drop --ckpt_path.")


def _check_resume(model: Model, resumed: Checkpoint, now: history.Stretch, last_step: int) -> None:
    folder, earlier = resumed.prefix.parent, resumed.history[-1]
    resumed.check_fits(settings(model, [*model.shape_flags, *model.task_flags]))
    if earlier.get("data", now["data"]) != now["data"] or resumed.settings.get("classes", []) != model.classes:
        source = f" ({earlier['data_path'] or 'the embedded sample'}, as it was then)" if "data_path" in earlier else ""
        raise BadInput(f"the run in {folder} was trained on other data{source}. To start again, name a new "
                       f"--output_path (in a job, train_url). To fine-tune, also add --ckpt_path={folder} (in a job, "
                       "the relative path of a copy inside data_url).")
    changes = history.changes(earlier, now)
    if changes and resumed.step >= last_step:
        raise BadInput(f"the run in {folder} has ended at step {resumed.step}, so nothing would train with the change "
                       f"of {changes}. To start again, name a new --output_path (in a job, train_url). To go on, "
                       "raise --train_steps or --train_epochs.")
    logging.info("Resuming from step %d of %s.", resumed.step, folder)
    if changes:
        logging.warning("From here on, this run changes %s.", changes)
    if "data" not in earlier:
        logging.warning("Release 0.1.0 did not record the data of this checkpoint, so it cannot be compared.")


def _last_step(preset: Preset, epoch: int, step: int, samples: int, global_batch: int) -> int:
    """Only --train_steps counts steps. Other lengths count samples, so they hold whatever the batch was before."""
    def step_at(total: int) -> int:
        return step + math.ceil((total - samples) / global_batch)

    asked = [FLAGS.train_steps] if flags.given("train_steps") else []
    if flags.given("train_epochs"):
        asked.append(step_at(FLAGS.train_epochs * epoch))
    if asked:
        return int(min(asked))
    if FLAGS.performance:
        steps = _TIMED_STEPS_ON_NPU if tf_ascend.report()["backend"] == "npu" else preset.timed_steps_on_cpu
        return max(steps, 2 * FLAGS.iterations_per_loop)
    steps = FLAGS.train_steps if FLAGS.data_path else preset.steps_on_sample
    return step_at(steps * preset.defaults["batch_size"] if steps else FLAGS.train_epochs * epoch)
