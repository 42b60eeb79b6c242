import gzip

import numpy as np
import pytest

from datasets import mnist
from datasets.files import BadInput
from tests.models.data import idx, put, write_mnist
from tests.support import shared


@pytest.mark.parametrize("spelling, zipped, below", [
    ("-", True, ""), (".", False, ""), ("-", False, "数据/MNIST/raw")])
def test_every_spelling_gives_the_same_digits(tmp_path, spelling, zipped, below):
    written = write_mnist(tmp_path / below, spelling, zipped)
    put(tmp_path / "__MACOSX" / "train-images-idx3-ubyte", b"litter")
    for split, expected in written.items():
        for actual, wanted in zip(mnist.load(tmp_path, split), expected):
            np.testing.assert_array_equal(actual, wanted)


def test_compression_goes_by_content_and_a_file_may_lie_in_a_folder_of_its_name(tmp_path):
    _, labels = write_mnist(tmp_path)["test"]
    (tmp_path / "t10k-labels-idx1-ubyte.gz").unlink()
    put(tmp_path / "t10k-labels-idx1-ubyte" / "T10K-LABELS.IDX1-UBYTE.GZ", idx(labels))
    np.testing.assert_array_equal(mnist.load(tmp_path, "test").labels, labels)


def test_keras_file_is_found_in_its_folder(tmp_path):
    put(tmp_path / "mnist.npz", mnist.SAMPLE.read_bytes())
    assert np.bincount(mnist.load(tmp_path, "train").labels).tolist() == [400] * 10
    assert np.bincount(mnist.load(tmp_path, "test").labels).tolist() == [100] * 10


@pytest.mark.parametrize("names, pixels, classes", [
    ("X_{} y_{}", lambda x: x.reshape(-1, 784), lambda y: y.astype("i8")[:, np.newaxis]),
    ("{}_images {}_labels", lambda x: x / np.float32(255), lambda y: np.eye(10)[y]),
    ("{}X {}Y", lambda x: x.reshape(-1, 1, 28, 28).astype(float), lambda y: y.astype(float)),
    ("{}_x {}_y", lambda x: x.astype("i8"), lambda y: y.astype(str)),
])
def test_the_usual_npz_forms_give_the_same_digits(tmp_path, names, pixels, classes):
    digits = mnist.Digits(*(part[::50] for part in mnist.load(mnist.SAMPLE, "test")))
    arrays = pixels(digits.images), classes(digits.labels)
    np.savez(tmp_path / "digits.npz", **dict(zip(names.format("test", "test").split(), arrays)))
    assert mnist.load(tmp_path, "test").fingerprint() == digits.fingerprint()
    with pytest.raises(BadInput, match="cannot tell the train images"):
        mnist.load(tmp_path, "train")


@pytest.mark.parametrize("pixel", [-0.42, 256, np.nan])
def test_pixels_of_an_unknown_scale_are_refused(tmp_path, pixel):
    np.savez(tmp_path / "a.npz", x_train=np.full((2, 784), pixel), y_train=[0, 1])
    with pytest.raises(BadInput, match="not numbers from 0 to 255"):
        mnist.load(tmp_path / "a.npz", "train")


def test_a_single_array_under_keras_name_is_refused(tmp_path):
    np.save(tmp_path / "images.npy", np.zeros(3))
    (tmp_path / "images.npy").rename(tmp_path / "mnist.npz")
    with pytest.raises(BadInput, match="single array"):
        mnist.load(tmp_path, "train")


def test_real_mnist():
    counts = np.bincount(mnist.load(shared("data/mnist"), "test").labels)
    assert counts.tolist() == [980, 1135, 1032, 1010, 982, 892, 958, 1028, 974, 1009]


@pytest.mark.parametrize("damage, words", [
    (lambda images, labels: images[:-9], "truncated"),
    (lambda images, labels: images[:6], "not an IDX file"),
    (lambda images, labels: b"", "not an IDX file"),
    (lambda images, labels: gzip.compress(images)[:-500], "cannot read"),
    (lambda images, labels: labels, "swapped"),
    (lambda images, labels: idx(np.zeros((7, 28, 28))), "7 images but 200 labels"),
    (lambda images, labels: idx(np.zeros((200, 32, 32))), "28x28"),
])
def test_damaged_images_are_refused_by_name(tmp_path, damage, words):
    write_mnist(tmp_path, zipped=False)
    images, labels = tmp_path / "train-images-idx3-ubyte", tmp_path / "train-labels-idx1-ubyte"
    images.write_bytes(damage(images.read_bytes(), labels.read_bytes()))
    with pytest.raises(BadInput, match=words) as refusal:
        mnist.load(tmp_path, "train")
    assert images.name in str(refusal.value) and "\n" not in str(refusal.value)


def test_missing_data_is_refused(tmp_path):
    with pytest.raises(BadInput, match="does not exist"):
        mnist.load(tmp_path / "absent", "train")
    with pytest.raises(BadInput, match="found no data"):
        mnist.load(tmp_path, "train")
    write_mnist(tmp_path / "a")
    (tmp_path / "a" / "t10k-labels-idx1-ubyte.gz").unlink()
    with pytest.raises(BadInput, match="lacks t10k-labels"):
        mnist.load(tmp_path, "test")
    put(tmp_path / "b" / "mnist.npz", mnist.SAMPLE.read_bytes()[:9999])
    with pytest.raises(BadInput, match="both hold data"):
        mnist.load(tmp_path, "train")
    with pytest.raises(BadInput, match="cannot read"):
        mnist.load(tmp_path / "b", "train")
