import itertools

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from datasets.order import Shard

sizes = st.integers(1, 9)
quick = settings(max_examples=40, derandomize=True, deadline=None)


def table(shard, count, steps):
    """[step, sample, index and draws]"""
    return np.array([np.column_stack(batch) for batch in itertools.islice(shard.batches(count), steps)])


@quick
@given(st.integers(1, 40), sizes, sizes, sizes)
def test_ranks_together_see_what_one_process_sees(count, batch, ranks, seed):
    shares = [table(Shard(batch, seed, rank=rank, ranks=ranks), count, 5) for rank in range(ranks)]
    np.testing.assert_array_equal(np.concatenate(shares, axis=1), table(Shard(batch * ranks, seed), count, 5))


@quick
@given(st.integers(1, 40), sizes, sizes)
def test_a_resumed_stream_goes_on_where_it_stopped(count, batch, step):
    resumed = table(Shard(batch, first_sample=2 * batch * step, rank=1, ranks=2), count, 4)
    np.testing.assert_array_equal(resumed, table(Shard(batch, rank=1, ranks=2), count, step + 4)[step:])


def test_each_epoch_holds_every_sample_once_in_a_new_order():
    stream = table(Shard(7), 50, 100).reshape(14, 50, -1)
    assert (np.sort(stream[..., 0]) == np.arange(50)).all()
    assert len({tuple(epoch) for epoch in stream[..., 0]}) == 14
    assert stream[..., 1:].min() >= 0 and stream[..., 1:].max() < 1
    assert not np.array_equal(table(Shard(7, seed=1), 50, 1), table(Shard(7), 50, 1))
