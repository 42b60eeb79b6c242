"""The loss of each training step, as a line in a launcher's loss file."""
from tf_ascend.findings.report import TRAINING
from tf_ascend.runtime.observers import Observer, Values
from tf_ascend.runtime.process import PROCESS


def keep_losses(path: str) -> None:
    class LossFile(Observer):
        def after(self, feeds: Values, values: Values) -> None:
            if TRAINING.last_loss is not None:
                with open(path, "a") as file:
                    print(f"{TRAINING.last_loss:.6g}", file=file)

    PROCESS.observers.append(LossFile)
