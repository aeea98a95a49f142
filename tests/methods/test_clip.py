import math

import numpy as np
import pytest
import scipy.linalg
import torch
from torch.nn.functional import normalize

from shortcutbench.testing.harness import build_stages, last_weights, same_weights, train
from shortcutbench.train.stages import stages_of, start_loop
from shortcutbench_methods.clip.clip_finetune import clip_loss
from shortcutbench_methods.clip.clip_spurious import separation_loss
from shortcutbench_methods.clip.contrastive_adapter import Pool, contrastive_loss
from shortcutbench_methods.clip.fairer_clip import FairerCLIP
from shortcutbench_methods.clip.kernels import FourierFeatures, dependent_directions


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def test_zero_shot_trains_nothing_and_records_its_texts(trial):
    templates = ["a {} digit", "the number is {}"]
    once, twice, other = (
        trial({"name": "zero_shot", "templates": texts}, "head", "clip_vit")
        for texts in (templates, templates * 2, templates[0])
    )
    outcome, _ = train(once)
    assert (outcome.steps, outcome.trainable_parameters) == (0, 0)
    recorded = {"name": "zero_shot", "templates": templates, "class_names": ["low", "high"]}
    assert once.values()["method"] == recorded
    embeddings = outcome.choices["last"].snapshot.weights["head.embeddings"]
    torch.testing.assert_close(last_weights(twice)["head.embeddings"], embeddings)
    assert not last_weights(other)["head.embeddings"].allclose(embeddings)


def test_clip_loss_averages_both_directions():
    logits = torch.tensor([[4.0, 1.0], [2.0, 3.0]]).log()
    expected = -math.log(4 / 5 * 3 / 5 * 4 / 6 * 3 / 4) / 4
    assert clip_loss(logits, torch.tensor([0, 1])).item() == pytest.approx(expected)
    assert clip_loss(logits.flip(1), torch.tensor([1, 0])).item() == pytest.approx(expected)
    assert clip_loss(logits[:1], torch.tensor([1])) == 0


def test_clip_finetune_changes_only_the_projection(trial):
    planned = trial("clip_finetune", "projection", "clip_vit")
    before, after = planned.build_model().trained_state(), last_weights(planned)
    assert [name for name in after if not after[name].equal(before[name])] == ["neck.weight"]


def test_separation_rewards_aligned_classes():
    features = torch.tensor([[2.0, 0.0], [1.0, 0.0], [-3.0, 0.0]])
    assert separation_loss(features, torch.tensor([0, 0, 1])) == -1
    assert separation_loss(features, torch.tensor([0, 1, 1])).item() == pytest.approx(-1 / 9)


@pytest.mark.parametrize(("separation", "attribute"), [(0, 0), (1, 0), (0, 1)])
def test_clip_spurious_without_its_terms_is_clip_finetune(trial, separation, attribute):
    weights = {"separation_weight": separation, "attribute_weight": attribute}
    spurious, plain = (
        last_weights(trial(method, "projection", "clip_vit", train__sampler="balanced"))
        for method in ({"name": "clip_spurious"} | weights, "clip_finetune")
    )
    assert spurious["neck.weight"].equal(plain["neck.weight"]) == (separation == attribute == 0)


def test_contrastive_loss_sets_each_positive_against_all_negatives():
    scores = torch.tensor([[2.0, 6.0, 1.0, 3.0], [5.0, 1.0, 1.0, 1.0]]).log().requires_grad_()
    positives = torch.tensor([[1, 1, 0, 0], [1, 0, 0, 0]]).bool()
    negatives = torch.tensor([[0, 0, 1, 1], [0, 0, 0, 0]]).bool()
    loss = contrastive_loss(scores, positives, negatives)
    assert loss.item() == pytest.approx(-math.log(2 / 6 * 6 / 10) / 2)
    assert torch.autograd.grad(loss, scores)[0][1].eq(0).all()


def test_pairs_meet_their_conditions():
    labels = torch.arange(90) % 3
    correct = (torch.rand(90) < 0.6) & (labels != 2)
    pool = Pool(normalize(torch.randn(90, 4)), labels, correct)
    anchors = pool.anchors()
    assert anchors.equal((~correct & (labels != 2)).nonzero()[:, 0])
    positives, negatives = pool.pairs(anchors, 5, np.random.default_rng(0))
    assert (positives.sum(1) == 5).all()
    assert negatives.sum(1).max() == 5
    for anchor, near, far in zip(anchors, positives, negatives, strict=True):
        assert (correct & (labels == labels[anchor]))[near].all()
        assert (labels[far] != labels[anchor]).all()
        nearest = (pool.embeddings @ pool.embeddings[anchor]).topk(11).indices
        assert far[nearest].sum() == far.sum()


def test_epochs_alternate_unless_zero_shot_makes_no_error(trial):
    method = {"name": "contrastive_adapter", "cell_size": 40, "anchor_share": 0.5}
    recipe = {"epochs": 3, "batch_size": 64}
    planned = trial(method, "feature_adapter", "clip_vit", train=recipe)
    zero_shot = trial("zero_shot", "head", "clip_vit")
    build_stages(stages_of(planned))
    loop = start_loop(planned, "cpu")
    method, trainer = loop.method, loop.trainer
    labels = trainer.train.labels.numpy()
    wrong = start_loop(zero_shot, "cpu").predict("train").argmax(1) != labels

    anchors, resampled = method.plan(trainer, 0), method.plan(trainer, 1)
    assert wrong[anchors].all()
    assert len(anchors) == math.ceil(wrong.sum() / 2)
    assert np.bincount((2 * labels + wrong)[resampled]).tolist() == [40] * 4
    outcome, _ = train(planned)
    contrastive_steps = 2 * math.ceil(len(anchors) / 64)
    assert outcome.events == {"contrastive_steps": contrastive_steps}
    assert outcome.steps == contrastive_steps + 3
    resumed, _ = train(planned, killed_at=contrastive_steps // 2 + 1)
    assert same_weights(*(run.choices["last"].snapshot.weights for run in (outcome, resumed)))

    method._pool.correct.fill_(True)
    list(loop.run())
    assert not trainer.events


def test_fourier_features_approximate_the_gaussian_kernel():
    inputs = torch.randn(30, 5)
    features = FourierFeatures(5, 20_000).fit(inputs, np.random.default_rng(0))(inputs)
    kernel = (-(torch.cdist(inputs, inputs) ** 2) / torch.pdist(inputs).median() ** 2).exp()
    torch.testing.assert_close(features @ features.T, kernel, atol=0.03, rtol=0)


@pytest.mark.parametrize("columns", [2, 30])
def test_the_directions_solve_the_eigenproblem(columns):
    features, *targets = (torch.randn(50, n).double() + 1 for n in (12, 3, 2, columns))
    weighted = list(zip([1, -2.3, 0.4], targets, strict=True))
    directions = dependent_directions(features, weighted, gamma=0.01, rank=2)
    centred = features - features.mean(0)
    c = centred.T @ centred + 50 * 0.01 * torch.eye(12)
    b = 0
    for weight, target in weighted:
        cross = features.T @ (target - target.mean(0))
        b = b + weight * cross @ cross.T / torch.linalg.matrix_norm(cross @ cross.T, 2)
    top = torch.from_numpy(scipy.linalg.eigvalsh(b, c)[-2:])
    torch.testing.assert_close(b @ directions, c @ directions * top)
    torch.testing.assert_close(directions.T @ c @ directions, torch.eye(2).double())


def planted(classes, agreement, count=900):
    """Embeddings that show the attribute more clearly than the label."""
    labels = torch.arange(count) % classes
    attributes = labels.where(torch.rand(count) < agreement, torch.randint(classes, [count]))
    codes = torch.eye(classes)
    signal = torch.cat([codes[labels], 2 * codes[attributes]], dim=1)
    return signal + 0.4 * torch.randn_like(signal), labels, attributes


@pytest.mark.parametrize("classes", [2, 3])
def test_tau_trades_the_attribute_for_the_worst_group(classes):
    inputs, labels, attributes = planted(classes, agreement=0.9)
    test_inputs, test_labels, test_attributes = planted(classes, agreement=0)
    lift = FourierFeatures(2 * classes, 100).fit(inputs, np.random.default_rng(0))
    features = lift(inputs)

    def fit(attributes, **settings):
        method, rng = FairerCLIP(random_features=100, **settings), np.random.default_rng(0)
        return method.fit(features, torch.eye(classes), labels, attributes, rng)

    def minority_accuracy(head):
        right = (lift(test_inputs) @ head[0] + head[1]).argmax(1) == test_labels
        return right[test_labels != test_attributes].float().mean()

    ignoring = fit(attributes, tau=0)
    torch.testing.assert_close(fit(attributes.roll(1), tau=0), ignoring, atol=1e-3, rtol=1e-3)
    assert minority_accuracy(fit(attributes)) > minority_accuracy(ignoring) + 0.1


def test_fairer_clip_does_not_cut_a_large_class_in_two():
    labels, rng = (torch.arange(600) < 60).long(), np.random.default_rng(0)
    inputs = torch.eye(2)[labels] + 0.3 * torch.randn(600, 2)
    features = FourierFeatures(2, 100).fit(inputs, rng)(inputs)
    method = FairerCLIP(random_features=100, tau=0, gamma=1)
    weight, bias = method.fit(features, torch.eye(2), labels, torch.randint(2, [600]), rng)
    right = ((features @ weight + bias).argmax(1) == labels).float()
    assert min(right[:60].mean(), right[60:].mean()) > 0.93


def test_unlabeled_rounds_read_no_training_label(trial):
    def fitted(rounds, flip):
        method = {"name": "fairer_clip", "random_features": 32, "unlabeled_rounds": rounds}
        planned = trial(method, "head", "clip_vit")
        build_stages(stages_of(planned))
        loop = start_loop(planned, "cpu")
        loop.trainer.train.labels ^= flip
        loop.method.setup(loop.trainer)
        return loop.model.trained_state()

    assert same_weights(fitted(2, flip=0), fitted(2, flip=1))
    assert not same_weights(fitted(0, flip=0), fitted(0, flip=1))
