"""Repeating recorded training steps on private copies, under other precision settings. The run itself is untouched.

    recorder = Recorder(run)                      # In an Observer, whose fetches are recorder.fetches.
    weights = recorder.weights()                  # Before the first step.
    batches.append(recorder.batch(feeds, values)) # After each step.
    trial = Replay(recorder.program, weights, batches).trial(precision, loss_scale=1024)
"""
from tf_ascend.runtime.replay.program import NotReplayable, Program
from tf_ascend.runtime.replay.recorder import Recorder
from tf_ascend.runtime.replay.trial import Replay, Trial

__all__ = ["NotReplayable", "Program", "Recorder", "Replay", "Trial"]
