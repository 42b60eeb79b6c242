import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from skimage import metrics

from models.alexnet.network import alexnet
from models.lenet.network import lenet
from models.memnet import quality, tiles
from models.memnet.network import memnet, reach


def parameters(scope=None):
    return sum(variable.shape.num_elements() for variable in tf.trainable_variables(scope))


def test_lenet_has_the_published_size(graph):
    lenet(tf.zeros([1, 28, 28, 1], tf.uint8))
    assert parameters() == 61_706


def test_alexnet_has_the_published_size(graph):
    alexnet(tf.zeros([1, 224, 224, 3], tf.uint8), 1000)
    assert round(parameters() / 1e6, 1) == 61.3


def test_m6r6_shares_its_recursive_weights_and_supervises_every_block(graph):
    assert len(memnet(tf.zeros([1, 31, 31, 1], tf.uint8))) == 7
    assert round(parameters(".*kernel") / 1e6, 2) == 0.68


@pytest.mark.parametrize("shape", [(1, 1), (128, 129), (300, 141)])
def test_tiles_give_what_one_pass_over_the_whole_image_gives(graph, shape):
    images = tf.placeholder(tf.uint8, [None, None, None, 1])
    output, margin = memnet(images, blocks=2, recursions=1, filters=3)[-1], reach(2, 1)
    random = np.random.RandomState(0)
    image, tile_shapes = random.randint(256, size=shape).astype(np.uint8), set()
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for kernel in tf.trainable_variables(".*kernel"):  # Large weights, so that far pixels matter.
            kernel.load(random.normal(0, 0.4, kernel.shape))

        def infer(batch):
            tile_shapes.add(batch.shape[1:])
            return session.run(output, {images: batch})

        tiled = tiles.restore(image, infer, margin)
        assert len(tile_shapes) == 1
        whole = infer(np.pad(image, 20, "symmetric")[np.newaxis, ..., np.newaxis])[0, 20:-20, 20:-20, 0]
    assert np.abs(tiled - whole.clip(0, 255)).max() < 0.51
    assert not np.array_equal(tiled, image)


@pytest.mark.parametrize("seed", range(5))
def test_psnr_and_ssim_agree_with_scikit_image(seed):
    random = np.random.RandomState(seed)
    truth = random.randint(40, 200, size=random.randint(11, 90, size=2)).astype(np.uint8)
    image = (truth + random.normal(0, 5 + 10 * seed, truth.shape)).clip(0, 255).astype(np.uint8)
    assert quality.psnr(image, truth) == pytest.approx(metrics.peak_signal_noise_ratio(truth, image))
    assert quality.ssim(image, truth) == pytest.approx(metrics.structural_similarity(
        truth, image, gaussian_weights=True, use_sample_covariance=False, data_range=255))


def test_equal_and_tiny_images_have_finite_scores():
    image = np.array([[3, 200]], np.uint8)
    assert (quality.psnr(image, image), quality.ssim(image, image)) == (100, pytest.approx(1))
