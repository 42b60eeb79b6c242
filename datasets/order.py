"""Which samples each rank trains on, step by step."""
from typing import Iterator, NamedTuple, Tuple

import numpy as np
import tensorflow.compat.v1 as tf

DRAWS = 6


class Shard(NamedTuple):
    """One rank's share of a shuffled, endless stream of samples.

    All ranks walk the same stream and cut each global batch between them. So n ranks see exactly what one process
    sees with n times the batch, and a resumed run goes on where it stopped.
    """

    batch_size: int
    seed: int = 0
    first_sample: int = 0  # How many the run has been through, on all ranks together.
    rank: int = 0
    ranks: int = 1

    def batches(self, count: int) -> Iterator[Tuple[np.ndarray, np.ndarray]]:
        """Per step: indices below `count`, and for each of them `DRAWS` numbers in [0, 1) to augment it with."""
        global_batch = self.batch_size * self.ranks
        mine = slice(self.rank * self.batch_size, (self.rank + 1) * self.batch_size)
        epoch, start = divmod(self.first_sample, count)
        indices, draws = (part[start:] for part in self._epoch(epoch, count))
        while True:
            while len(indices) < global_batch:
                epoch += 1
                indices, draws = map(np.concatenate, zip((indices, draws), self._epoch(epoch, count)))
            yield indices[mine], draws[mine] / np.float32(2**16)
            indices, draws = indices[global_batch:], draws[global_batch:]

    def _epoch(self, epoch: int, count: int) -> Tuple[np.ndarray, np.ndarray]:
        random = np.random.RandomState([self.seed, epoch])
        return random.permutation(count), random.randint(2**16, size=(count, DRAWS), dtype=np.uint16)


def pick(draw: tf.Tensor, choices: tf.Tensor) -> tf.Tensor:
    """Turns a draw into a whole number below `choices`."""
    return tf.cast(draw * tf.cast(choices, tf.float32), tf.int32)
