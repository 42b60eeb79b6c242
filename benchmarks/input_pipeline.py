"""AlexNet's input on photos of ImageNet's size: images per CPU second, and memory at ten times the data."""
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import tensorflow.compat.v1 as tf

from datasets import crops, images, labelled, splits
from datasets.order import Shard

BATCH = 64
CROP = 224
ROUNDS = 7
BATCHES_PER_ROUND = 8
PHOTOS = 640


def write_photos(folder, count):
    """Real photos cut to 500x375, at the quality that gives files about as large as ImageNet's."""
    from PIL import Image
    from skimage import data

    originals = []
    for photo in (data.astronaut(), data.coffee(), data.rocket(), data.immunohistochemistry()):
        originals.append(folder / f"{len(originals)}.jpg")
        Image.fromarray(photo[:375, :500]).save(originals[-1], quality=95, subsampling=0)
    for number in range(count):
        path = folder / "train" / f"class{number % 10}" / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        os.link(originals[number % len(originals)], path)
    return statistics.mean(path.stat().st_size for path in originals)


def ours(folder):
    split = labelled.load(folder, splits.TRAINING)
    return crops.training_batches(split.numbered(split.classes), Shard(BATCH), CROP)


def peer(folder, prepare):
    names = tf.data.Dataset.from_tensor_slices(sorted(map(str, folder.glob("train/*/*")))).repeat()
    images = names.map(lambda name: prepare(tf.image.decode_jpeg(tf.io.read_file(name), 3)), os.cpu_count())
    return images.batch(BATCH).prefetch(2)


def plain(folder):
    return peer(folder, lambda image: tf.image.random_crop(
        tf.image.resize(tf.image.convert_image_dtype(image, tf.float32), [256, 256]), [CROP, CROP, 3]))


def decoding_alone(folder):
    return peer(folder, tf.size)


def images_per_cpu_second(folder, pipelines):
    """The rounds are interleaved, and each waits for its pipeline's prefetching to end, so all work is counted."""
    streams = {pipeline: images.on_host(lambda pipeline=pipeline: pipeline(folder)) for pipeline in pipelines}
    rates = {pipeline: [] for pipeline in pipelines}
    for _ in range(ROUNDS + 1):
        for pipeline, stream in streams.items():
            began = time.process_time()
            for _ in range(BATCHES_PER_ROUND):
                next(stream)
            wait_until_idle()
            rates[pipeline].append(BATCH * BATCHES_PER_ROUND / (time.process_time() - began))
    return [statistics.median(rates[pipeline][1:]) for pipeline in pipelines]


def wait_until_idle():
    while True:
        before = time.process_time()
        time.sleep(0.2)
        if time.process_time() - before < 0.002:
            return


def peak_mb(folder):
    """Both sets run for one epoch of the larger, since the allocator takes some batches to settle."""
    stream = images.on_host(lambda: ours(folder))
    for _ in range(10 * PHOTOS // BATCH):
        next(stream)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main():
    with tempfile.TemporaryDirectory() as once, tempfile.TemporaryDirectory() as tenfold:
        size = write_photos(Path(once), PHOTOS)
        write_photos(Path(tenfold), 10 * PHOTOS)
        small, large = (float(subprocess.check_output([sys.executable, "-m", __spec__.name, folder]))
                        for folder in (once, tenfold))
        mine, usual, floor = images_per_cpu_second(Path(once), [ours, plain, decoding_alone])
    print(f"images per CPU second, 500x375 JPEGs of {size / 1000:.0f} kB: ours {mine:.0f}, plain {usual:.0f}, "
          f"decoding alone {floor:.0f}")
    print(f"input speed / plain pipeline: {mine / usual:.2f} (target: at least 1.5)")
    print(f"input speed / decoding alone: {mine / floor:.2f}")
    print(f"peak memory, {10 * PHOTOS} photos / {PHOTOS}: {large / small:.2f} ({large:.0f} MB / {small:.0f} MB; "
          "target: flat)")


if __name__ == "__main__":
    tf.logging.set_verbosity(tf.logging.ERROR)
    if sys.argv[1:]:
        print(peak_mb(Path(sys.argv[1])))
    else:
        main()
