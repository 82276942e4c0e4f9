"""PSNR, SSIM, the Fréchet distance and the Inception network, against other libraries."""

import pickle
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import save_file
from scipy import linalg

from readers.image_translation import Attributes
from zoo.cv.image_translation import classifier
from zoo.cv.image_translation.architecture import Translation
from zoo.cv.image_translation.metric import TranslationScores
from zoo.cv.image_translation.similarity import Moments, frechet_distance, psnr, ssim
from zoo.runs.storage import file_sha256


@given(st.integers(11, 40), st.integers(11, 40), st.sampled_from([1, 20, 255]), st.integers(0, 99))
def test_psnr_and_ssim_are_scikit_images(height, width, noise, seed):
    metrics = pytest.importorskip("skimage.metrics")
    rng = np.random.default_rng(seed)
    image = rng.integers(256, size=(height, width, 3), dtype=np.uint8)
    other = (image + rng.integers(-noise, noise + 1, image.shape)).clip(0, 255).astype(np.uint8)
    wang = {"gaussian_weights": True, "use_sample_covariance": False, "data_range": 255, "channel_axis": 2}
    assert ssim(image, other) == pytest.approx(metrics.structural_similarity(image, other, **wang), abs=1e-7)
    assert psnr(image, other) == pytest.approx(metrics.peak_signal_noise_ratio(image, other))
    assert (psnr(image, image), ssim(image, image)) == pytest.approx((100, 1))


def by_matrix_root(first, second):
    one, other = (np.atleast_2d(np.cov(rows, rowvar=False)) for rows in (first, second))
    return np.square(first.mean(0) - second.mean(0)).sum() + np.trace(one + other - 2 * linalg.sqrtm(one @ other).real)


@given(st.integers(1, 6), st.integers(8, 30), st.integers(0, 99))
def test_the_frechet_distance_is_that_of_scipys_matrix_root(width, count, seed):
    rng = np.random.default_rng(seed)
    first, second = (rng.normal(size=(count, width)) @ rng.normal(size=(width, width)) + shift for shift in (50, 51))
    parts = Moments(first[:3])
    parts.merge(Moments(first[3:]))
    assert frechet_distance(parts, Moments(second)) == pytest.approx(by_matrix_root(first, second), rel=1e-5)


def test_with_fewer_vectors_than_features_a_shift_is_still_its_squared_length():
    rows = np.random.default_rng(0).normal(size=(3, 40))
    assert frechet_distance(Moments(rows), Moments(rows + 0.5)) == pytest.approx(10, abs=1e-4)


class Brightness:
    """Its feature is an image's value, and it finds `light` above 100."""

    distance_name = "frechet_distance"
    classes = ("other", "LIGHT")

    def __call__(self, images):
        values = np.array([[image.mean()] for image in images])
        return values, np.hstack([values <= 100, values > 100])


def scored(description, rows):
    """Each row has the values of an original, its translation and its reconstruction, and then its edit."""
    parts = []
    for *values, edit, attributes in rows:
        source = np.array(attributes, np.float32)
        images = (np.full((12, 12, 3), value, np.uint8) for value in values)
        metric = TranslationScores(description, lambda: Brightness())
        target = description.changed(source, edit, not source[edit])
        metric.update([Translation(*images, source, target)], {"edit": np.array([edit])})
        parts.append(pickle.loads(pickle.dumps(metric)))  # as between ranks
    for other in parts[1:]:
        parts[0].merge(other)
    return parts[0]


def test_between_domains_each_direction_is_compared_with_its_own_real_images():
    rows = [(10, 200, 10, 1, [1, 0]), (30, 90, 81, 1, [1, 0]), (210, 20, 210, 0, [0, 1]), (250, 40, 250, 0, [0, 1])]
    metric = scored(Attributes(classes=("dark", "light"), are_domains=True), rows)
    distances = {"to dark": 100, "to light": by_matrix_root(np.array([[200.0], [90]]), np.array([[210.0], [250]]))}
    assert metric.per_class()["frechet_distance"] == pytest.approx(distances)
    assert metric.per_class()["agreement"] == {"to dark": 1, "to light": 0.5}
    expected = {"reconstruction_error": 0.05, "change": 650 / 4 / 255, "agreement": 0.75}
    expected["frechet_distance"] = sum(distances.values()) / 2
    assert {name: metric.scores()[name] for name in expected} == pytest.approx(expected)


def test_only_the_attributes_that_the_classifier_knows_count_towards_agreement():
    rows = [(10, 200, 10, 1, [0, 0]), (200, 150, 200, 1, [0, 1]), (50, 60, 50, 0, [0, 0])]
    metric = scored(Attributes(classes=("hat", "light")), rows)
    assert metric.per_class()["agreement"] == {"add hat": None, "remove light": 0, "add light": 1}
    values = np.array([row[:2] for row in rows], float)
    assert metric.scores()["frechet_distance"] == pytest.approx(by_matrix_root(values[:, :1], values[:, 1:]))


@pytest.mark.slow
def test_inception_is_torchvisions_with_the_old_pooling_and_only_its_standard_file_gives_fid(tmp_path, monkeypatch):
    torch = pytest.importorskip("torch")
    inception = pytest.importorskip("torchvision.models.inception")
    F = torch.nn.functional
    theirs = inception.Inception3(1008, aux_logits=False, init_weights=False).eval()
    for name, tensor in theirs.state_dict().items():
        if tensor.ndim == 4:
            torch.nn.init.kaiming_normal_(tensor)
        elif tensor.ndim == 1:
            tensor.uniform_(*((0.8, 1.2) if name.endswith(("weight", "var")) else (-0.1, 0.1)))
    path = tmp_path / "inception.safetensors"
    save_file({name: tensor.numpy() for name, tensor in theirs.state_dict().items()}, path)
    theirs.fc = torch.nn.Identity()
    mean = F.avg_pool2d

    def old_pooling(x, **window):
        return F.max_pool2d(x, **window) if x.shape[1] == 2048 else mean(x, **window, count_include_pad=False)

    images = np.random.default_rng(0).integers(256, size=(1, 40, 56, 3), dtype=np.uint8)
    with torch.no_grad(), mock.patch.object(F, "avg_pool2d", old_pooling):
        resized = F.interpolate(torch.from_numpy(images).permute(0, 3, 1, 2) / 255, (299, 299), mode="bilinear")
        expected = theirs(2 * resized - 1).numpy()
    ours = classifier.open_classifier(str(path), True)
    np.testing.assert_allclose(ours(list(images))[0], expected, atol=1e-3 * expected.max())
    assert ours.distance_name == "frechet_distance"
    monkeypatch.setattr(classifier, "FID_WEIGHTS_SHA256", file_sha256(path))
    assert classifier.open_classifier(str(path), True).distance_name == "fid"
