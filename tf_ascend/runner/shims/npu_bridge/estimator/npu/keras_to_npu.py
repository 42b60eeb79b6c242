"""From a Keras model to an NPUEstimator."""
from typing import Any, Optional

import tensorflow.compat.v1 as tf

from tf_ascend import tfcompat
from tf_ascend.training.config import host_only

from .npu_estimator import NPUEstimator


def model_to_npu_estimator(keras_model: Any = None, keras_model_path: Optional[str] = None, custom_objects: Any = None,
                           model_dir: Optional[str] = None, checkpoint_format: str = "saver", config: Any = None,
                           job_start_file: str = "") -> NPUEstimator:
    model_dir = model_dir or getattr(config, "model_dir", None)
    with host_only():  # It only saves the first weights.
        stock = tf.keras.estimator.model_to_estimator(
            keras_model, keras_model_path, custom_objects, model_dir, checkpoint_format=checkpoint_format)
    model_fn, warm_start = tfcompat.recipe_of(stock)
    return NPUEstimator(model_fn, stock.model_dir, config, None, job_start_file, warm_start)
