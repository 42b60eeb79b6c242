"""The flags of every model. Most names are those of the Ascend ModelZoo's launchers."""
import difflib
import json
import math
import os
import sys
from pathlib import Path
from typing import Any, Dict, List, Type

from absl import flags

from datasets.files import BadInput
from models.common.model import Model

FLAGS = flags.FLAGS

flags.DEFINE_enum("mode", "train", ["train", "evaluate", "predict", "export"], "What to do. Training ends by scoring.")
flags.DEFINE_enum("preset", "full", ["full", "small"], "The published size, or one that learns on a two-core CPU.")
flags.DEFINE_enum("api", None, ["session", "estimator"], "The style of the training loop.")
flags.DEFINE_string("data_path", None, "The data; to predict, an image or a folder. By default an embedded sample.")
flags.DEFINE_string("output_path", "output", "Where results go.")
flags.DEFINE_string("rank_folder", "0", "This rank's folder in --output_path.")
flags.DEFINE_string("ckpt_path", None, "Weights to start from, score, run or export. By default this output's own.")
flags.DEFINE_boolean("performance", False, "A short run from fresh weights, for the throughput.")
flags.DEFINE_integer("batch_size", None, "Samples per step and card. To export, the default is 1.", 1, 65536)
flags.DEFINE_integer("train_steps", None, "Stop at this step, counted from the first run's start.", 1)
flags.DEFINE_integer("train_epochs", None, "Stop after this many passes over the data.", 1)
flags.DEFINE_float("learning_rate", None, "The peak rate. The default is scaled to batch_size x cards.", 0)
flags.DEFINE_integer("seed", 0, "Fixes the first weights, the order of the data and its augmentation.", 0, 2**30)
flags.DEFINE_integer("checkpoint_steps", None, "Steps between checkpoints, at most five minutes apart.", 1)
flags.DEFINE_integer("iterations_per_loop", 1, "Steps that the device runs per call.", 1)
flags.DEFINE_string("precision_mode", "allow_mix_precision", "How the NPU may lower float32 to float16.")
flags.DEFINE_boolean("over_dump", False, "Have the NPU dump ops that overflow, into overflow_dump/.")
flags.DEFINE_boolean("data_dump_flag", False, "Have the NPU dump every op's tensors, into data_dump/.")
flags.DEFINE_string("data_dump_step", "10", "The steps to dump, such as 0|5|10.")
flags.DEFINE_boolean("profiling", False, "Have the NPU write a profile, into profiling/.")
flags.DEFINE_boolean("autotune", False, "Have the NPU tune its kernels first, which can take hours.")


def parse(argv: List[str], model: Type[Model]) -> None:
    """Reads the command line, where `-` and `_` are the same, and fills in the rest from the preset."""
    words = list(map(_with_underscores, argv))
    if "--help" in words:
        print(_help(model))
        sys.exit(0)
    try:
        strays = FLAGS(words)[1:]
    except flags.UnrecognizedFlagError as error:
        near = difflib.get_close_matches(error.flagname, _own_flags(), 1, 0.7)
        raise BadInput(f"{model.name} has no flag --{error.flagname}. "
                       + (f"Did you mean --{near[0]}?" if near else "See --help.")) from None
    except flags.Error as error:
        raise BadInput(f"{' '.join(str(error).split())}. See --help.") from None
    if strays:
        raise BadInput(f"unexpected argument {strays[0]!r}. Write flags as --name=value.")
    for name in _own_flags():
        value = FLAGS[name].value
        if value == "":
            raise BadInput(f"--{name} is empty. Give it a value, or leave it out.")
        if isinstance(value, float) and not math.isfinite(value):
            raise BadInput(f"--{name} is {value}. Give it a finite number.")
        if name.endswith("_path") and given(name):
            if "://" in value:
                raise BadInput(f"--{name}={value} is not on this machine. Name a local path; `tf-ascend copy` moves "
                               "files to and from OBS.")
            FLAGS[name].value = os.path.expanduser(value)  # A shell leaves the ~ of --name=~/data alone.
    if FLAGS.performance and FLAGS.mode != "train":
        raise BadInput(f"a performance run only trains. Use the full launcher for --mode={FLAGS.mode}.")
    set_defaults(model.presets[FLAGS.preset].defaults)


def set_defaults(values: Dict[str, Any]) -> None:
    for name, value in values.items():
        if not given(name):
            FLAGS.set_default(name, value)


def given(name: str) -> bool:
    return bool(FLAGS[name].present)


def session_options() -> Dict[str, Any]:
    """The adapter's options for training, as keywords of Session and RunConfig."""
    root = Path(FLAGS.output_path).absolute()
    options = {"precision_mode": FLAGS.precision_mode, "iterations_per_loop": FLAGS.iterations_per_loop}
    if FLAGS.over_dump and FLAGS.data_dump_flag:
        raise BadInput("the NPU writes one kind of dump at a time. Drop --over_dump or --data_dump_flag.")
    if FLAGS.over_dump:
        options.update(enable_dump_debug=True, dump_debug_mode="all", dump_path=str(root / "overflow_dump"))
    if FLAGS.data_dump_flag:
        options.update(enable_dump=True, dump_mode="all", dump_step=FLAGS.data_dump_step,
                       dump_path=str(root / "data_dump"))
    if FLAGS.profiling:
        settings = {"output": str(root / "profiling"), "task_trace": "on", "aicpu": "on"}
        options.update(profiling_mode=True, profiling_options=json.dumps(settings))
    if FLAGS.autotune:
        options.update(auto_tune_mode="RL,GA")
    return options


def _with_underscores(word: str) -> str:
    name, equals, value = word.partition("=")
    return "--" + name[2:].replace("-", "_") + equals + value if name.startswith("--") else word


def _own_flags() -> List[str]:
    """Without those that absl and TensorFlow define for themselves."""
    return [flag.name for module, defined in FLAGS.flags_by_module_dict().items()
            if not module.startswith(("absl.", "tensorflow")) for flag in defined]


def _help(model: Type[Model]) -> str:
    lines = [f"flags of {model.name}:"]
    for name in _own_flags():
        by_preset = {size: preset.defaults[name] for size, preset in model.presets.items() if name in preset.defaults}
        values = set(by_preset.values()) or {FLAGS[name].default} - {None}
        default = ", ".join(map(str, values) if len(values) < 2 else (f"{v} ({k})" for k, v in by_preset.items()))
        text = FLAGS[name].help + (f" Default: {default}." if default else "")
        lines += [f"  --{name}", flags.text_wrap(text, 100, " " * 8)]
    return "\n".join(lines)
