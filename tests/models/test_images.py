"""The readers and pipelines of AlexNet and MemNet."""
import io
import itertools
import os
import shutil

import numpy as np
import pytest
from PIL import Image

from datasets import crops, images, labelled, restoration, source
from datasets.files import BadInput
from datasets.order import Shard
from datasets.splits import TRAINING, VALIDATION
from models.memnet.quality import psnr
from tests.models.data import COLOURS, encoded, flat_colour, put, write_colours, write_records

PHOTO = np.array(Image.open(restoration.SAMPLE_TEST / "camera.png"))


def first(count, make_dataset):
    batches = list(itertools.islice(images.on_host(make_dataset), count))
    return [np.concatenate(part) for part in zip(*batches)]


def colours_of(batch):
    distances = np.abs(batch.mean(axis=(1, 2))[:, np.newaxis] - list(COLOURS.values())).max(axis=2)
    assert distances.min(axis=1).max() < 6
    return distances.argmin(axis=1).tolist()


def in_memory(files):
    return source.Source(str, lambda index: (files[index], b""), list(map(len, files)))


def training_set(folder):
    split = labelled.load(folder, TRAINING)
    return split.numbered(split.classes)


def names_in(data):
    return [data.name(index) for index in range(data.size)]


def labelled_rows(*labels):
    return [{"image/encoded": encoded(flat_colour("red")), "image/class/label": label} for label in labels]


@pytest.mark.parametrize("layout", ["folders", "flat", "records"])
def test_each_layout_gives_images_with_their_sorted_class_numbers(tmp_path, layout):
    root = tmp_path / "unpacked 花"
    if layout == "records":
        for shard, (label, colour) in enumerate(zip((2, 9, 10), COLOURS)):
            rows = [{"image/encoded": encoded(flat_colour(colour)), "image/class/label": label}] * 3
            write_records(root / f"train-0000{shard}-of-00003", rows)
    else:
        write_colours(root, "{colour}/照片 {number}.JPEG" if layout == "folders" else "{number}_{colour}.jpg")
        for litter in (".DS_Store", "Thumbs.db", "notes.txt", "__MACOSX/red/._0.jpg", "._0_red.jpg"):
            put(root / "train" / litter, b"litter")
    split = labelled.load(tmp_path, TRAINING)
    assert split.classes == (["2", "9", "10"] if layout == "records" else list(COLOURS))
    data = split.numbered(split.classes)
    batch, labels = first(3, lambda: crops.training_batches(data, Shard(3), 48))
    assert (batch.dtype, batch.shape) == (np.uint8, (9, 48, 48, 3))
    assert colours_of(batch) == labels.tolist()
    assert np.bincount(labels).tolist() == [3, 3, 3] and not data.skipped


@pytest.mark.parametrize("form", ["{1}_{0}.jpg", "{0}_{1:03}.jpg", "{0}.{1}.jpg", "{0} ({1}).JPG", "IMG_{1}_{0}.png",
                                  "a{1}f_{0}.jpg"])
def test_a_flat_files_name_gives_its_whole_class(tmp_path, form):
    breeds = ["golden_retriever", "labrador_retriever", "pug"]
    for breed, number in itertools.product(breeds, range(4)):
        put(tmp_path / "train" / form.format(breed, number), breed.encode())
    assert labelled.load(tmp_path, TRAINING).classes == breeds
    data = training_set(tmp_path)
    assert [data.read(index)[0].decode() for index in range(12)] == [breeds[label] for label in data.labels]


def test_names_that_leave_the_class_in_doubt_are_refused(tmp_path):
    for digit, number in itertools.product(range(2), range(5)):
        put(tmp_path / "a" / "train" / f"{number}_{digit}.jpg", b"")
        put(tmp_path / "b" / "train" / f"{digit}_{number}.jpg", b"")
    assert labelled.load(tmp_path / "a", TRAINING).classes == ["0", "1"]
    with pytest.raises(BadInput, match="cannot tell whether the class"):
        training_set(tmp_path / "b")
    put(write_colours(tmp_path / "c") / "train" / "cover.jpg", encoded(flat_colour("red")))
    with pytest.raises(BadInput, match=r"cover.jpg \(it has no class"):
        training_set(tmp_path / "c").checked()


def test_gbk_class_names_stay_as_they_are_and_fit_a_released_checkpoint(tmp_path):
    stored = [os.fsdecode(flower.encode("gbk")) for flower in ("玫瑰", "雏菊")]
    for name in stored:
        put(tmp_path / "train" / name / "1.jpg", os.fsencode(name))
    split = labelled.load(tmp_path, TRAINING)
    assert split.classes == sorted(stored) and split.has_just(["玫瑰", "雏菊"]) and not split.has_just(["玫瑰", "菊"])
    data = split.numbered(["玫瑰", "雏菊"])
    assert {data.read(index)[0].decode("gbk"): data.labels[index] for index in range(2)} == {"玫瑰": 0, "雏菊": 1}


def test_the_test_folder_stands_in_for_a_missing_validation_folder(tmp_path):
    write_colours(tmp_path)
    shutil.copytree(tmp_path / "val", tmp_path / "Test")
    assert labelled.load(tmp_path, VALIDATION).where.name == "val"
    shutil.rmtree(tmp_path / "val")
    assert labelled.load(tmp_path, VALIDATION).where.name == "Test"
    (tmp_path / "train").rename(tmp_path / "unpacked")
    (tmp_path / "train").mkdir()
    (tmp_path / "unpacked").rename(tmp_path / "train" / "train")
    assert labelled.load(tmp_path, TRAINING).classes == list(COLOURS)
    (tmp_path / "training").mkdir()
    with pytest.raises(BadInput, match="are the same split"):
        training_set(tmp_path)


def test_links_bring_in_neither_test_images_nor_repeats(tmp_path):
    train = write_colours(tmp_path) / "train"
    expected = names_in(training_set(tmp_path))
    (train / "red" / "more").symlink_to(tmp_path / "val" / "red")
    os.link(tmp_path / "val" / "blue" / "0.jpg", train / "blue" / "hard.jpg")
    (train / "red" / "red").symlink_to(train / "red")
    (train / "train").symlink_to(train)
    assert names_in(training_set(tmp_path)) == expected
    (train / "pink").symlink_to("unmounted")
    with pytest.raises(BadInput, match="pink is a link to unmounted"):
        training_set(tmp_path)
    (train / "pink").unlink()
    shutil.rmtree(train)
    train.symlink_to(tmp_path / "val")
    with pytest.raises(BadInput, match="is also a test file"):
        training_set(tmp_path)


def test_records_of_both_splits_together_are_in_neither(tmp_path):
    for name in ("train", "val", "trainval", "train_val", "train/train-and-test", "train/festival"):
        write_records(tmp_path / f"{name}.tfrecord", labelled_rows(1, 2))
    assert training_set(tmp_path).size == 4 and labelled.load(tmp_path, VALIDATION).images.size == 2


def test_a_flipped_bit_anywhere_in_a_record_file_is_refused(tmp_path):
    path = write_records(tmp_path / "train.tfrecord", labelled_rows(1, 2))
    whole = path.read_bytes()
    label = whole.index(b"\x1a\x03\x0a\x01\x01") + 4
    for place in (0, 1, 9, label, len(whole) - 1, *np.random.RandomState(0).randint(len(whole), size=5)):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 2]) + whole[place + 1:])
        with pytest.raises(BadInput, match=f"record {1 + 2 * place // len(whole)}, cannot be read or fails its check"):
            training_set(tmp_path)


def test_the_fingerprint_survives_a_move_but_no_change(tmp_path):
    before = training_set(write_colours(tmp_path / "a")).fingerprint()
    moved = shutil.copytree(tmp_path / "a", tmp_path / "数据" / "b", copy_function=shutil.copy)
    assert training_set(moved).fingerprint() == before
    (moved / "train/blue/2.jpg").rename(moved / "train/green/-.jpg")  # The same files in the same order.
    relabelled = training_set(moved).fingerprint()
    image = tmp_path / "a/train/red/0.jpg"
    image.write_bytes(image.read_bytes()[::-1])
    assert len({before, relabelled, training_set(tmp_path / "a").fingerprint()}) == 3


def test_more_than_one_percent_unreadable_or_a_whole_class_is_refused():
    good = encoded(flat_colour("red", (2, 2)))
    assert list(in_memory([good] * 99 + [b"junk"]).checked().skipped) == ["99"]
    with pytest.raises(BadInput, match="more than 1% of 1,000 images"):
        in_memory([good] * 970 + [b"junk"] * 30).checked()
    rare = in_memory([good] * 999 + [b"junk"])
    rare.labels[-1] = 1
    with pytest.raises(BadInput, match="no image of the class 'fox'"):
        rare.checked(["cat", "fox"])


def test_jpegs_of_any_size_and_subsampling_can_be_cropped_anywhere():
    random = np.random.RandomState(0)
    data = in_memory([encoded(flat_colour("green", tuple(random.randint(1, 160, 2))), subsampling=number % 3,
                              progressive=number % 2) for number in range(60)])
    batch, _ = first(10, lambda: crops.training_batches(data, Shard(60), 16))
    assert colours_of(batch) == [1] * 600 and not data.skipped


def test_centre_crop_is_the_middle_of_the_image():
    data = in_memory([encoded(PHOTO[32:224], kind, quality=98) for kind in ("JPEG", "PNG")])
    (_, batch), = images.in_order(data, lambda sample: crops.centre(sample.image, 84), 2)
    expected = np.array(Image.fromarray(PHOTO[44:212, 44:212]).resize((84, 84), Image.BOX))
    assert min(psnr(image[..., 0], expected) for image in batch) > 35


def test_unusable_sets_are_refused(tmp_path):
    write_colours(tmp_path)
    with pytest.raises(BadInput, match="has the class 'green', which training lacks"):
        labelled.load(tmp_path, VALIDATION).numbered(["blue", "red"])
    (tmp_path / "train" / "pink").mkdir()
    with pytest.raises(BadInput, match="pink holds no images"):
        labelled.load(tmp_path, TRAINING)
    (tmp_path / "other" / "train").mkdir(parents=True)
    with pytest.raises(BadInput, match="no labelled images"):
        labelled.load(tmp_path / "other", TRAINING)
    with pytest.raises(BadInput, match="found no images"):
        restoration.load(tmp_path / "other")
    records = write_records(tmp_path / "records" / "train.tfrecord", [{"pixels": b"1234"}])
    with pytest.raises(BadInput, match="lacks image/encoded"):
        labelled.load(records.parent, TRAINING)
    records.write_bytes(records.read_bytes()[:-2])
    with pytest.raises(BadInput, match="truncated"):
        labelled.load(records.parent, TRAINING)


def test_patches_of_record_pairs_stay_aligned_even_in_a_small_image(tmp_path):
    rows = [{"image_clean": encoded(part, "PNG"), "image_noisy": encoded(255 - part, "PNG")}
            for part in (PHOTO, PHOTO[100:109, 100:120])]
    records = write_records(tmp_path / "VOC0712.tfrecords", [{"image_clean": b"alone"}, *rows])
    data = restoration.load(tmp_path)
    degraded, clean = first(3, lambda: restoration.training_batches(data, Shard(4), restoration.noise(30)))
    assert clean.shape == (12, 31, 31, 1) and len({patch.tobytes() for patch in clean}) == 12
    np.testing.assert_array_equal(degraded, 255 - clean)
    assert data.skipped == {f"{records}, record 1": "it lacks image_noisy"}


def degraded_photo(degrade):
    (_, degraded, clean), = restoration.test_pairs(restoration.load(restoration.SAMPLE_TEST / "camera.png"), degrade)
    np.testing.assert_array_equal(clean, PHOTO)
    return degraded


def test_noise_has_its_deviation_and_is_the_same_in_every_run():
    noisy = degraded_photo(restoration.noise(10))
    assert np.std((noisy.astype(int) - PHOTO)[(PHOTO > 50) & (PHOTO < 205)]) == pytest.approx(10, abs=0.2)
    np.testing.assert_array_equal(noisy, degraded_photo(restoration.noise(10)))


def test_blocks_and_low_resolution_agree_with_pillow():
    blocky = np.array(Image.open(io.BytesIO(encoded(PHOTO, quality=10))))
    blurred = Image.fromarray(PHOTO).resize((64, 64), Image.BICUBIC).resize((256, 256), Image.BICUBIC)
    assert psnr(degraded_photo(restoration.jpeg_blocks(10)), blocky) > 40
    assert psnr(degraded_photo(restoration.low_resolution(4)), np.array(blurred)) > 50


def test_memnet_trains_on_no_test_image_whether_below_linked_or_copied(tmp_path):
    data = shutil.copytree(restoration.SAMPLE_TRAINING, tmp_path / "data")
    shutil.copytree(restoration.SAMPLE_TEST, data / "copied")
    (data / "linked").symlink_to(restoration.SAMPLE_TEST)
    assert restoration.load(data).size == 9
    for held_out in (data / "copied", data / "linked", restoration.SAMPLE_TEST):
        assert restoration.load(data, leave_out=held_out).size == 5
    with pytest.raises(BadInput, match="is also a test file"):
        restoration.load(data, leave_out=data)


def test_memnet_keeps_every_test_split_and_its_own_strips_out_of_training(tmp_path):
    for name in ("set/train/a.png", "set/val/b.png", "set/test/c.png", "output/run/0/strips/01_b.png"):
        put(tmp_path / name, name.encode())
    put(tmp_path / "output/run/0/summary.json", b"{}")
    assert names_in(restoration.load(tmp_path)) == [str(tmp_path / "set/train/a.png")]
    assert restoration.test_parts(tmp_path) == [tmp_path / "set/val"]
    for name in ("train", "val", "trainval"):
        write_records(tmp_path / "pairs" / f"{name}.tfrecords", [{"image_clean": name.encode()}])
    assert names_in(restoration.load(tmp_path / "pairs")) == [f"{tmp_path}/pairs/train.tfrecords, record 1"]
