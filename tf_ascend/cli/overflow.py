"""Estimate from a CPU or GPU dump what a precision mode would put in float16, and float16 cannot hold."""
import argparse

from tf_ascend.cli.output import add_json_flag, print_json, status_of
from tf_ascend.options.table import PRECISION_MODES
from tf_ascend.precision.overflow import Estimate
from tf_ascend.precision.reader import open_dump
from tf_ascend.target.chip import FIRST_910, chosen_chip
from tf_ascend.target.float16 import Precision


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dump", metavar="A.h5", help="a dump of a run in float32")
    parser.add_argument("--precision_mode", choices=PRECISION_MODES, metavar="MODE",
                        help="one of %(choices)s (default: the chip's; allow_fp32_to_fp16 on the first Ascend 910)")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    chip = chosen_chip() or FIRST_910
    mode = args.precision_mode or chip.default_precision
    with open_dump(args.dump) as dump:
        estimate = Estimate(dump, Precision(chip, mode, chip.saturates))
    findings = list(estimate.findings())
    if args.json:
        print_json(findings, **estimate.as_json())
        return status_of(findings)
    print(dump)
    print(f"{mode} would put {len(estimate.ranges)} of its tensors in fp16.")
    for found in estimate.saturated:
        print(f"  step {found.step}  {found.tensor}: {found.saturated} of {found.size} saturate ({found.peak:.3g})")
    for found in estimate.flushed:
        print(f"  step {found.step}  {found.tensor}: {found.flushed} of {found.nonzero} nonzero values flush to zero")
    for epsilon in estimate.epsilons:
        print(f"  step {epsilon.step}  {epsilon.op}: {epsilon.name} = {epsilon.value:.3g} rounds to 0")
    print("\n".join(map(str, findings)) or "fp16 can hold them all.")
    if estimate.loss_scale:
        print(f"Recommended loss scale: {estimate.loss_scale}, times any scale that the dumped run used.")
    else:
        print("No gradient of this dump would be in fp16, so it needs no loss scale.")
    print(f"This is an estimate from the dumped steps and the op lists of chip {chip.name}, not a run on an NPU.")
    return status_of(findings)
