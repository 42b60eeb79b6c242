"""Small trainings that share out one batch among the ranks, so that any number of ranks should learn the same."""
import json
import os
import sys

import numpy as np
import psutil
import tensorflow.compat.v1 as tf

from tf_ascend import DistributedOptimizer, LossScaleOptimizer, Session, broadcast_variables, rank, size
from tf_ascend.runner.shims.horovod import keras as hvd

random = np.random.RandomState(0)
WORDS, INPUTS, TARGETS = (
    whole[rank()::size()] for whole in (random.randint(5, size=8), random.randn(8, 3), random.randn(8, 1)))


def train(step_for, poisoned_step=None):
    """Four steps with dense and sparse gradients, from weights that differ by rank."""
    with tf.Graph().as_default(), Session() as session:
        start = np.random.RandomState(rank())
        table = tf.Variable(start.randn(5, 3), dtype=tf.float32)
        weights = tf.Variable(start.randn(3, 1), dtype=tf.float32, use_resource=True)
        tf.Variable(1.0, name="without_gradient")
        tf.Variable("text", trainable=False)
        factor = tf.placeholder(tf.float32, [])
        loss = factor * tf.reduce_mean(tf.square(tf.matmul(tf.gather(table, WORDS) + INPUTS, weights) - TARGETS))
        global_step = tf.Variable(100 * rank(), dtype=tf.int64, trainable=False)
        step = step_for(loss, global_step)
        session.run(tf.global_variables_initializer())
        session.run(broadcast_variables())
        for number in range(4):
            session.run(step, {factor: np.inf if number == poisoned_step and rank() == size() - 1 else 1})
        return np.concatenate(session.run([table, weights, global_step]), axis=None).tolist()


def adam():
    return tf.train.AdamOptimizer(0.05, epsilon=1.0)  # So large an epsilon lets the size of a gradient show.


def clipped(loss, global_step):
    optimizer = DistributedOptimizer(adam())
    pairs = optimizer.compute_gradients(loss, tf.trainable_variables()[:2])
    return optimizer.apply_gradients(
        [(tf.clip_by_norm(tf.convert_to_tensor(gradient), 0.5), variable) for gradient, variable in pairs], global_step)


def own_gradients(loss, global_step):
    variables = tf.trainable_variables()
    return DistributedOptimizer(adam()).apply_gradients(zip(tf.gradients(loss, variables), variables), global_step)


def fit(model):
    callbacks = [hvd.callbacks.BroadcastGlobalVariablesCallback(0), hvd.callbacks.MetricAverageCallback()]
    return model.fit(INPUTS, TARGETS, epochs=2, callbacks=callbacks, verbose=0).history["loss"]


def keras_saved_and_resumed():
    model = tf.keras.Sequential([
        tf.keras.layers.Dense(1, input_shape=[3], kernel_initializer=tf.keras.initializers.Constant(rank() + 1))])
    model.compile(hvd.DistributedOptimizer(tf.keras.optimizers.SGD(0.05, 0.9)), "mse")
    losses = fit(model)
    model.save(f"{sys.argv[1]}{rank()}.h5")
    resumed = hvd.load_model(f"{sys.argv[1]}{rank()}.h5")
    return np.concatenate([losses, fit(resumed), *resumed.get_weights()], axis=None).tolist()


def warm_up(callbacks):
    model = tf.keras.Sequential([tf.keras.layers.Dense(1, input_shape=[3], kernel_initializer="ones")])
    model.compile(tf.keras.optimizers.SGD(0.05, 0.9), "mse")
    schedule = [
        callbacks.LearningRateWarmupCallback(initial_lr=0.05, warmup_epochs=2),
        callbacks.LearningRateScheduleCallback(initial_lr=0.05, multiplier=lambda epoch: 1 / epoch, start_epoch=2)]
    rates = model.fit(INPUTS, TARGETS, 2, epochs=4, shuffle=False, callbacks=schedule, verbose=0).history["lr"]
    return np.concatenate([rates, *model.get_weights()], axis=None).tolist()


def main():
    results = {
        "minimize": train(lambda *args: DistributedOptimizer(adam()).minimize(*args)),
        "clipped": train(clipped),
        "own_gradients": train(own_gradients),
        "scaler_outside": train(lambda *args: LossScaleOptimizer(DistributedOptimizer(adam())).minimize(*args), 1),
        "scaler_inside": train(lambda *args: DistributedOptimizer(LossScaleOptimizer(adam())).minimize(*args), 1),
        "keras": keras_saved_and_resumed(),
        "loaded_horovod": "horovod" in sys.modules,
    }
    if size() > 1:
        import horovod.tensorflow.keras as real

        results["warm_up"] = [warm_up(hvd.callbacks), warm_up(real.callbacks)]
        results["values"] = [
            hvd.allreduce(rank() + 1.0).item(), hvd.allreduce(rank() + 1, op=hvd.Sum).item(),
            hvd.allreduce(rank() + 1, op=hvd.Max).item(), hvd.allgather([rank()]).tolist(),
            hvd.broadcast(rank() + 5, 1).item(), hvd.local_size()]
        results["listening"] = [
            connection.laddr.ip for pid in (os.getpid(), os.getppid())
            for connection in psutil.Process(pid).net_connections() if connection.status == "LISTEN"]
    with open(f"{sys.argv[1]}{rank()}.json", "w") as file:
        json.dump(results, file)


if __name__ == "__main__":
    main()
