"""The program of every model: train, evaluate, predict or export, and leave the figures in result.json."""
import contextlib
import os
import sys
import time
import warnings
from logging import Formatter
from pathlib import Path
from typing import Any, Dict, Optional, Type

import tensorflow.compat.v1 as tf
from absl import logging

import tf_ascend
from datasets import source
from datasets.files import BadInput
from models.common import checkpoints, flags, history, inference, planning, saving, styles
from models.common.checkpoints import Checkpoint
from models.common.flags import FLAGS
from models.common.model import Metrics, Model
from models.common.progress import Progress, Stopped
from models.common.storing import write_json


def main(kind: Type[Model]) -> None:
    tf.logging.set_verbosity(tf.logging.ERROR)  # TensorFlow 1.15 warns of its own use of deprecated functions.
    warnings.filterwarnings("ignore", "`(tf.layers|layer.apply).* is deprecated")  # And TensorFlow 2 of ours.
    tf.disable_v2_behavior()
    logging.use_absl_handler()
    logging.get_absl_handler().setFormatter(Formatter("%(message)s"))
    logging.set_verbosity(logging.INFO)
    try:
        flags.parse(sys.argv, kind)
        _run(kind)
    except BadInput as error:
        sys.exit(str(error))
    except Stopped as error:
        logging.error("Stopped: %s", error)
        sys.exit(1)


def _run(kind: Type[Model]) -> None:
    root = Path(FLAGS.output_path).absolute()
    folder = root / FLAGS.rank_folder
    for path in (root, Path(FLAGS.ckpt_path or root)):
        checkpoints.check_path(path)
    folder.mkdir(parents=True, exist_ok=True)
    own = FLAGS.rank_folder if tf_ascend.size() == 1 else "0"
    if FLAGS.mode == "train":
        model = kind()
        if FLAGS.performance:  # In a folder of its own, it neither resumes a run nor is resumed by one.
            saves = root / own / checkpoints.FOLDER / time.strftime(f"performance_%Y%m%d-%H%M%S_{os.getpid()}")
        else:
            saves = checkpoints.folder_in(root, own)
        result = _train(model, folder, saves)
    else:
        checkpoint = checkpoints.named(Path(FLAGS.ckpt_path or checkpoints.folder_in(root, own)))
        model = _model_of(checkpoint, kind)
        result = {"steps": checkpoint.step, "history": checkpoint.history, "metrics": _use(model, checkpoint, folder)}
    skipped = sorted({name for images in model.sources for name in images.skipped.copy()})
    if skipped:
        logging.warning("Broken images skipped: %d. They are named above and in summary.json.", len(skipped))
    write_json(folder / "result.json", {
        "network": model.name, "mode": FLAGS.mode, **result, "skipped": len(skipped), "skipped_files": skipped})
    model.check_skipped()


def _train(model: Model, folder: Path, saves: Path) -> Dict[str, Any]:
    with contextlib.ExitStack() as stack:
        is_chief = tf_ascend.rank() == 0
        if is_chief:
            stack.enter_context(saving.claimed(saves))
        plan = planning.plan(model, saves)
        settings = {**planning.settings(model, [*model.shape_flags, *model.task_flags]), "classes": model.classes,
                    "history": plan.history}
        writer = saving.Writer(saves, settings) if is_chief else None
        progress = stack.enter_context(contextlib.closing(Progress(plan, writer, FLAGS.checkpoint_steps, folder)))
        if progress.step < plan.last_step:
            logging.info("Training %s (%s, %s) up to step %d, at batch size %d and a peak learning rate of %.3g.",
                         model.name, FLAGS.preset, FLAGS.api, plan.last_step, FLAGS.batch_size, plan.learning_rate)
            {"session": styles.train_with_session, "estimator": styles.train_with_estimator}[FLAGS.api](plan, progress)
        else:
            logging.warning("Training has ended already, at step %d. Raise --train_steps to go on.", progress.step)
        if progress.step < plan.last_step:
            raise Stopped(f"the input ended at step {progress.step}. Check that the data is still there.")
        metrics: Metrics = {}
        if writer:
            for name in ("RANK_TABLE_FILE", "CM_CHIEF_IP", "CM_WORKER_SIZE"):
                os.environ.pop(name, None)  # Rank 0 scores alone, so the adapter must not look for the rest.
            metrics = _evaluate(model, checkpoints.named(saves), folder)
            progress.draw({f"test/{name}": value for name, value in metrics.items()})
    trained = plan.history[-1]  # Not this run's flags, if it had nothing left to train.
    return {**{name: trained.get(name) for name in ("preset", "api", "batch_size", "learning_rate", "seed")},
            "first_step": plan.first_step, "steps": progress.step,
            "samples_trained": history.samples_at(plan.history, progress.step, plan.global_batch),
            "history": plan.history, **progress.figures(), "metrics": metrics}


def _model_of(checkpoint: Checkpoint, kind: Type[Model]) -> Model:
    """The checkpoint's settings stand in for flags that were not given."""
    checkpoint.check_fits({"model": kind.name})
    names = [*kind.task_flags, *([] if flags.given("preset") else kind.shape_flags)]
    flags.set_defaults({name: checkpoint.settings.get(name) for name in names})
    model = kind(checkpoint.settings.get("classes", ()))
    checkpoint.check_fits(planning.settings(model, kind.shape_flags))
    return model


def _use(model: Model, checkpoint: Checkpoint, folder: Path) -> Metrics:
    if FLAGS.mode == "evaluate":
        model.load_test_data()
        return _evaluate(model, checkpoint, folder)
    if FLAGS.mode == "predict":
        images = _own_images(FLAGS.data_path)
        model.sources.append(images)
        with inference.restored(model, checkpoint.prefix, FLAGS.precision_mode) as infer:
            return model.predict(infer, images, folder)
    shape = (FLAGS.batch_size if flags.given("batch_size") else 1, *model.input_shape()[1:])
    path = folder / f"{model.name.lower()}.pb"
    inference.export(model, checkpoint.prefix, shape, path)
    logging.info("Wrote %s. Its uint8 `input` has the shape %s; its result is `output`.", path, list(shape))
    return {}


def _own_images(path: Optional[str]) -> source.Source:
    if not path:
        raise BadInput("there is nothing to predict. Name an image, or a folder of them, in --data_path.")
    return source.under(Path(path))


def _evaluate(model: Model, checkpoint: Checkpoint, folder: Path) -> Metrics:
    logging.info("Scoring the checkpoint of step %d.", checkpoint.step)
    with inference.restored(model, checkpoint.prefix, FLAGS.precision_mode) as infer:
        metrics = model.evaluate(infer, folder)
    model.check_skipped()  # A score on part of the data is not shown.
    logging.info("  ".join(f"{name} {round(value, 4)}" for name, value in metrics.items()))
    return metrics
