import gzip

import numpy as np
import pytest
import torch
from scipy import optimize, special
from scipy.spatial.distance import cdist

from echosight import InputError
from echosight_train.dafi.borrowed_phase import blur_scale
from echosight_train.dafi.network import CompactJudge, PaperJudge
from echosight_train.dafi.roc import area_under_curve, curve
from echosight_train.ftl.artflow import ArtFlowNetwork, adain
from echosight_train.ftl.augmentation import augmented
from echosight_train.ftl.episodes import (
    SOFTMAX_PENALTY,
    Episodes,
    prototype_guesses,
    softmax_guesses,
)
from echosight_train.ftl.glyphs import read_glyphs
from echosight_train.ftl.network import distillation_loss
from echosight_train.ftl.pooling import JoinedPooling, distance_covariance
from echosight_train.resnet import ResNet


def parameters(network):
    return sum(weight.numel() for weight in network.parameters())


def test_bdc_gives_szekelys_distance_covariance(rng):
    x, y = rng.normal(size=(2, 9, 5))
    a, b = cdist(x, x), cdist(y, y)
    textbook = (a * b).mean() + a.mean() * b.mean() - 2 * (a.mean(1) * b.mean(1)).mean()
    ours = distance_covariance(torch.tensor(np.array([x, y])))
    assert float((ours[0] * ours[1]).mean()) == pytest.approx(textbook, rel=5e-3)


def test_joined_pooling_sees_the_distances_between_each_stages_channels():
    torch.manual_seed(0)
    pooling = JoinedPooling([8, 16], [64, 16], channels=5, features=8).eval()
    pooling.join = torch.nn.Identity()
    stages = [torch.randn(1, 8, 8, 8), torch.randn(1, 16, 4, 4)]
    expected = [
        torch.pdist(narrow(maps)[0].flatten(1))
        for narrow, maps in zip(pooling.narrow, stages, strict=True)
    ]
    torch.testing.assert_close(pooling(stages)[0, :20], torch.cat(expected), atol=1e-3, rtol=0)


def test_augmentation_changes_every_window_and_keeps_its_object_or_its_mirror_image():
    torch.manual_seed(0)
    windows = torch.zeros(200, 1, 64, 64)
    windows[..., 20:40, 8:24] = 2
    changed = augmented(windows)
    plain, mirrored = (
        torch.cosine_similarity(changed.flatten(1), each.flatten(1))
        for each in (windows, windows.flip(3))
    )
    assert 0.7 < torch.maximum(plain, mirrored).min() < plain.max() < 0.999
    assert 0.05 < (mirrored > plain).float().mean() < 0.25


def test_bdc_survives_half_precision_and_identical_channels():
    maps = torch.full((1, 4, 64), 300.0, dtype=torch.float16, requires_grad=True)
    covariance = distance_covariance(maps)
    covariance.square().sum().backward()
    assert covariance.isfinite().all()
    assert maps.grad.isfinite().all()


def test_the_flow_inverts_exactly():
    torch.manual_seed(0)
    flow, images = ArtFlowNetwork(8, 8), torch.randn(2, 1, 16, 16)
    with torch.no_grad():
        for weight in flow.parameters():
            weight += 0.05 * torch.randn_like(weight)
        assert flow.encode(images).shape == (2, 16, 4, 4)
        torch.testing.assert_close(flow.decode(flow.encode(images)), images, atol=1e-3, rtol=0)
        torch.testing.assert_close(flow(images, images), images, atol=1e-3, rtol=0)


def test_adain_gives_the_styles_moments():
    content, style = torch.randn(1, 3, 9, 9), 5 + 3 * torch.randn(1, 3, 9, 9)
    for ours, theirs in zip(
        *(torch.std_mean(x, (2, 3)) for x in (adain(content, style), style)), strict=True
    ):
        torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("name", "published", "features"),
    [
        ("resnet18", 11_689_512, 512),
        ("resnet34", 21_797_672, 512),
        ("resnet50", 25_557_032, 2048),
        ("resnet101", 44_549_160, 2048),
    ],
)
def test_resnets_have_their_published_sizes(name, published, features):
    with torch.device("meta"):
        assert parameters(ResNet(name)) == published - 1000 * (features + 1) - 2 * 64 * 49


def test_the_papers_judge_has_eleven_point_three_million_parameters():
    with torch.device("meta"):
        assert round(parameters(PaperJudge()) / 1e6, 1) == 11.3


def test_frozen_batch_norm_folds_without_changing_the_answer():
    network, windows = ResNet("resnet10", 2), torch.randn(4, 1, 32, 32)
    network(windows)
    folded = network.eval()(windows)[-1]
    with torch.no_grad():
        torch.testing.assert_close(folded, network(windows)[-1], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("kind", [CompactJudge, PaperJudge])
def test_the_runtimes_head_is_torchs(kind):
    from echosight_runtime.focus.judge import Judge
    from echosight_runtime.focus.measurements import EVIDENCE

    judge, windows, evidence = (
        kind().eval(),
        torch.randn(1, 3, 1, 32, 32),
        torch.randn(1, 3, 3, EVIDENCE),
    )
    with torch.no_grad():
        head = [(weight.detach().numpy().T, bias.detach().numpy()) for weight, bias in judge.head()]
        verdicts = Judge(None, (32, 32), head, judge.antisymmetric).weigh(
            judge.embed(windows[0]).numpy(), evidence[0].numpy()
        )
        np.testing.assert_allclose(
            verdicts.probability, judge(windows, evidence)[0, ..., 0].sigmoid(), atol=1e-5
        )


def test_distillation_is_half_cross_entropy_and_half_divergence():
    pupil, teacher = np.array([[2.0, 0, -1]]), np.array([[0.0, 3, 1]])
    divergence = special.rel_entr(special.softmax(teacher / 4), special.softmax(pupil / 4)).sum()
    expected = 0.5 * -special.log_softmax(pupil)[0, 1] + 0.5 * 16 * divergence
    assert float(
        distillation_loss(torch.tensor(pupil), torch.tensor([1]), torch.tensor(teacher))
    ) == pytest.approx(expected)


def test_the_blur_scale_falls_from_one_toward_a_tenth():
    assert blur_scale(0) == 1
    assert blur_scale(0.5) > blur_scale(1) == pytest.approx(0.1, abs=0.01)


def test_auc_is_the_area_under_the_curve(rng):
    positive = rng.random(200) < 0.4
    scores = rng.normal(size=200) + positive
    false, true = curve(scores, positive)
    assert area_under_curve(scores, positive) == pytest.approx(np.diff(false) @ true[1:])


def test_the_heads_agree_with_direct_solutions(rng):
    classes = np.repeat(range(4), 30)
    features = (rng.normal(size=(120, 10)) + np.eye(10)[classes]).astype("f4")
    episodes = Episodes.draw(classes, None, 3, 5, 15, 6, rng)
    prototypes, softmaxes = [], []
    for names, shown, asked in zip(
        episodes.classes, episodes.support, episodes.queries, strict=True
    ):
        assert not set(shown.ravel()) & set(asked)
        prototypes.append(names[cdist(features[asked], features[shown].mean(1)).argmin(1)])
        x = features[shown.ravel()] - (mean := features[shown.ravel()].mean(0))

        def loss(flat, x=x):
            fit = special.log_softmax(x @ flat.reshape(10, 3), 1)[range(15), np.repeat(range(3), 5)]
            return SOFTMAX_PENALTY / 2 * (x**2).sum() / 15 * flat @ flat - fit.sum()

        weights = optimize.minimize(loss, np.zeros(30)).x.reshape(10, 3)
        softmaxes.append(names[((features[asked] - mean) @ weights).argmax(1)])
    np.testing.assert_array_equal(prototype_guesses(features, features, episodes), prototypes)
    assert np.mean(softmax_guesses(features, features, episodes) == softmaxes) > 0.98


def test_nists_idx_files_are_read_upright(tmp_path, rng):
    upright = rng.integers(255, size=(3, 28, 28), dtype="u1")
    images, labels = (
        tmp_path / f"emnist-{part}-ubyte.gz" for part in ("images-idx3", "labels-idx1")
    )
    content = np.array([0x803, 3, 28, 28], ">u4").tobytes() + upright.transpose(0, 2, 1).tobytes()
    images.write_bytes(gzip.compress(content))
    labels.write_bytes(gzip.compress(np.array([0x801, 3], ">u4").tobytes() + bytes([7, 8, 9])))
    glyphs = read_glyphs(images)
    np.testing.assert_array_equal(glyphs.images, upright)
    assert list(glyphs.labels) == [7, 8, 9]
    images.write_bytes(gzip.compress(content[:-1]))
    with pytest.raises(InputError, match="truncated"):
        read_glyphs(images)
