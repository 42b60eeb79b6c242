"""What goes wrong when enable_data_pre_proc moves an iterator's batches to the device."""
import re
from typing import Iterator

import tensorflow.compat.v1 as tf

from tf_ascend import tfcompat
from tf_ascend.analysis.diagnostic import Diagnostic, at, blamed
from tf_ascend.analysis.run import Analysis
from tf_ascend.analysis.state_tracker import END_OF_DATA
from tf_ascend.findings import WARNING
from tf_ascend.graph.candidates import is_device_input
from tf_ascend.graph.functions import op_types_in
from tf_ascend.graph.placement import Placement
from tf_ascend.target.ops import FORWARDING, ITERATORS

_MOVING_STEPS = re.compile(r"(Map|ParallelMap|Batch|MapAndBatch|Model|Optimize)Dataset(V2)?")
_PINS_A_STEP = re.compile(r"^PyFunc$|Table|Reader|^(Read|Write)File|^MatchingFiles")


def check(run: Analysis) -> Iterator[Diagnostic]:
    for stage in run.stages if run.placement.mode.device_input else ():
        yield from _check_placement(stage.placement)


def _check_placement(placement: Placement) -> Iterator[Diagnostic]:
    for maker in placement.of_type("MakeIterator"):
        if maker.op.inputs[1].op.type in ITERATORS:
            yield from _text_in_the_queue(maker.op)
    for node in placement.of_type("IteratorGetNext"):
        iterator = node.op.inputs[0].op
        while iterator.type in FORWARDING:
            iterator = iterator.inputs[0].op
        unknown = [tensor for tensor in node.op.outputs if not tensor.shape.is_fully_defined()]
        if iterator.type in ITERATORS and node in placement.blame:
            yield blamed("device-input-unusable", f"{node.name} reads on the host, while enable_data_pre_proc sends "
                         "the batches to the device.", node, placement, END_OF_DATA)._replace(node=node)
        elif unknown and is_device_input(node, placement.mode) and not placement.mode.lazy:
            is_batch = (tfcompat.dims(unknown[0]) or (None,))[0] is None
            yield at(node.op, "device-input-unusable", f"{unknown[0].name} is read on the device with the shape "
                     f"{unknown[0].shape}, and the adapter does not check it there.", severity=WARNING,
                     mend="Repeat the training data, then batch it with drop_remainder=True." if is_batch else
                     "Give each sample one shape in the dataset's map: tf.reshape or tf.ensure_shape, after padding.")


def _text_in_the_queue(maker: tf.Operation) -> Iterator[Diagnostic]:
    """The pipeline's last maps and batches move to the device, and the step before them fills the queue."""
    step = maker.inputs[0].op
    while _MOVING_STEPS.fullmatch(step.type) and not ("Map" in step.type and any(
            map(_PINS_A_STEP.search, op_types_in(step.get_attr("f").name, step.graph)))):
        step = step.inputs[0].op
    attrs = {attr.name for attr in step.op_def.attr}
    if "output_shapes" in attrs:  # File readers have none, and give scalars.
        types = step.get_attr("output_types" if "output_types" in attrs else "Toutput_types")
        if any(dtype == tf.string and shape.dim for dtype, shape in zip(types, step.get_attr("output_shapes"))):
            yield at(step, "device-input-unusable", f"{step.name} gives a tf.string that is not a scalar. The adapter "
                     "stops sending such batches to the device, so the first step waits for ever.",
                     mend="Drop the strings from the dataset, or set enable_data_pre_proc=False.")
