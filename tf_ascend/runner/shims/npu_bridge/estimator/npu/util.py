"""Device loops, and settings for single graphs."""
from typing import Any, List, Optional

import tensorflow.compat.v1 as tf

from tf_ascend import tfcompat
from tf_ascend.options.table import OPTIONS
from tf_ascend.target.ops import LOOP_COUNT, LOOP_OP

_SCOPE, _, _COUNT = LOOP_COUNT.partition("/")
_CONSTANTS = {"loop_cond": 0, "zero": 0, "one": 1}


class IterationPerLoop:
    """`set_iteration_per_loop` in two steps, for a graph that is finalized before its session opens."""

    def create_iteration_per_loop_var(self, train_op: tf.Operation) -> tf.Operation:
        _check_is_op(train_op)
        self._variables = loop_variables()
        return tf.group(train_op, name=LOOP_OP)

    def load_iteration_per_loop_var(self, sess: tf.Session, iterations_per_loop: int = 1) -> None:
        load_loop_variables(self._variables, sess, iterations_per_loop)


def set_iteration_per_loop(sess: tf.Session, train_op: tf.Operation, iterations_per_loop: int = 1) -> tf.Operation:
    """Unlike `tf_ascend.device_loop`, it takes any graph, one that would train on a single batch too."""
    _check_is_op(train_op)
    check_positive_integer(iterations_per_loop, "iterations_per_loop")
    if iterations_per_loop == 1:
        return train_op
    load_loop_variables(loop_variables(), sess, iterations_per_loop)
    return tf.group(train_op, name=LOOP_OP)


def loop_variables() -> List[tf.Variable]:
    return [create_or_get_var(name) for name in (_COUNT, *_CONSTANTS)]


def load_loop_variables(variables: List[tf.Variable], sess: tf.Session, steps: int) -> None:
    """One run each, and so one device graph each."""
    check_positive_integer(steps, "iterations_per_loop")
    for variable, value in zip(variables, (steps - 1, *_CONSTANTS.values())):
        sess.run(variable.initializer, {variable.initializer.inputs[1]: value})


def create_or_get_var(var_name: str) -> tf.Variable:
    with tf.variable_scope(_SCOPE, reuse=tf.AUTO_REUSE):
        return tf.get_variable(var_name, (), tf.int64, tf.zeros_initializer(), trainable=False,
                               collections=[tf.GraphKeys.LOCAL_VARIABLES], use_resource=True)


def set_graph_exec_config(fetch: Any, dynamic_input: bool = False, dynamic_graph_execute_mode: str = "dynamic_execute",
                          dynamic_inputs_shape_range: Optional[str] = None, is_train_graph: bool = False) -> Any:
    """Sets dynamic input for the runs that hold `fetch`: an op, a tensor, a tensor's name, or a list of those."""
    mode = OPTIONS["dynamic_graph_execute_mode"]
    if not mode.allows(dynamic_graph_execute_mode):
        raise ValueError(f"{mode.name} must be {mode.allowed()}, not {dynamic_graph_execute_mode!r}")
    attributes = {
        "_graph_dynamic_input": tf.AttrValue(b=dynamic_input),
        "_graph_dynamic_graph_execute_mode": tf.AttrValue(s=dynamic_graph_execute_mode.encode()),
        "_graph_dynamic_inputs_shape_range": tf.AttrValue(s=tf.compat.as_bytes(dynamic_inputs_shape_range or "")),
        "_is_train_graph": tf.AttrValue(b=is_train_graph)}

    def mark(item: Any) -> Any:
        if isinstance(item, str):
            item = tf.get_default_graph().get_tensor_by_name(item)
        if isinstance(item, (list, tuple)):
            for member in item:
                mark(member)
        elif isinstance(item, (tf.Operation, tf.Tensor)):
            for name, value in attributes.items():
                tfcompat.set_attr(getattr(item, "op", item), name, value)
        else:
            raise ValueError(f"fetch must be an op, a tensor, a tensor's name or a list of those, not {item!r}")
        return item

    return mark(fetch)


def keep_tensors_dtypes(graph: tf.Graph, input_tensors: Any) -> None:
    """Does what `keep_dtype_scope` does, for the ops behind these tensor names."""
    if not isinstance(graph, tf.Graph) or not isinstance(input_tensors, (list, tuple)):
        raise ValueError("keep_tensors_dtypes takes a tf.Graph and a list of tensor names")
    for name in input_tensors:
        tfcompat.set_attr(graph.get_tensor_by_name(name).op, "_keep_dtype", tf.AttrValue(i=1))


def check_positive_integer(value: Any, name: str) -> None:
    _check_integer(value, name, least=1)


def check_nonnegative_integer(value: Any, name: str) -> None:
    _check_integer(value, name, least=0)


def _check_integer(value: Any, name: str, least: int) -> None:
    if not isinstance(value, int):
        raise TypeError(f"{name} must be an int, not {value!r}")
    if value < least:
        raise ValueError(f"{name} must be {least} or more, not {value}")


def _check_is_op(train_op: Any) -> None:
    if not isinstance(train_op, tf.Operation):
        raise ValueError(f"train_op must be a tf.Operation, not {train_op!r}. Wrap it in tf.group().")
