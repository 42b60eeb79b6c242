"""`tf_ascend.torch.dumper`."""
import contextlib
from typing import Iterator

from tf_ascend.base.errors import UserError
from tf_ascend.findings import finding
from tf_ascend.findings.report import record
from tf_ascend.precision.dumper import Dumper


class dumper(Dumper):
    """Records the inputs and outputs of every PyTorch op in the block, forward and backward, as one step.

    With `use_load`, each op's inputs are overwritten with the reference's, the model's weights among them.
    `unmatched` then counts the block's ops that the reference lacks. `Dumper` explains the arguments.

    >>> import torch
    >>> model = torch.nn.Linear(4, 2)
    >>> with tf_ascend.torch.dumper(use_dump=True, dump_path="gpu.h5"):
    ...     model(torch.ones(8, 4)).sum().backward()
    """

    framework = "torch"
    unmatched = 0

    @contextlib.contextmanager
    def _recording(self) -> Iterator[None]:
        try:
            from tf_ascend.precision.torch_recorder import Recorder
        except ImportError as error:
            raise UserError(f"the dumper needs h5py and PyTorch 2.1 or later ({error}). Install them.") from None

        with self._step() as (writer, reference):
            recorder = Recorder(writer, reference, self._includes)
            with recorder.scopes.tracking(), recorder:
                yield
            recorder.pair_leftovers()
        self.unmatched = len(recorder.unmatched)
        if recorder.unmatched:
            record(finding("not-replayed", f"ops with no match in {self._load_path}, which ran on their own inputs: "
                           f"{self.unmatched}. The first is {recorder.unmatched[0]}."))
