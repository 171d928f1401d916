"""Each method's loss and its gradient, against a slow and literal version of the formula."""

from itertools import combinations

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import rotate
from scipy.optimize import linprog
from scipy.spatial.distance import cdist
from torch import nn
from torch.nn.functional import cosine_similarity as cosine
from torch.nn.functional import cross_entropy as ce

from wgdro_plugin._alignment import covariance_distance
from wgdro_plugin.algorithms import _mixup_guided, algorithm_class
from wgdro_plugin.algorithms._augmentation import low_passed, rotated
from wgdro_plugin.algorithms._base import Task
from wgdro_plugin.models._network import Network
from wgdro_plugin.models._small_networks import SmallFeaturizer
from wgdro_plugin.tasks import Classification, Regression
from wgdro_plugin.training._config import resolve_config

N = 24
Y, DOMAIN = torch.arange(N) % 4, torch.arange(N) // 8


class Case:
    """An algorithm on a network in evaluation mode, so that a row's output is its own."""

    def __init__(self, name, shape=(2, 8), kind="conv", y=Y, domain=DOMAIN, **settings):
        def new_network():
            network = Network(SmallFeaturizer(kind, shape), target.n_outputs)
            nn.init.normal_(network.classifier.weight)
            return network.eval()

        torch.manual_seed(0)
        target = Regression() if y.is_floating_point() else Classification(4)
        self.network, self.x, self.y = new_network(), torch.randn(N, *shape), y
        self.featurizer, self.head = self.network.featurizer, self.network.classifier
        self.memberships = torch.eye(int(domain.max()) + 1)[domain]
        sizes = self.memberships.sum(0).numpy()
        task = Task(target, sizes, self.head.in_features, new_network, train=[])
        config = resolve_config({"algorithm": name, **settings})
        self.algorithm = algorithm_class(name)(config, task).eval()
        self.z = self.featurizer(self.x)

    def loss(self, progress=0.5):
        batch = self.x, self.y, self.memberships, progress, torch.arange(N)
        return self.algorithm(self.featurizer, self.head, *batch)[0]

    def check(self, terms, adversarial=(), progress=0.5, shared=None):
        """The loss is the sum of all terms, and each has a gradient without which it would differ.

        An `adversarial` term is (value, a): the `shared` layers get −a times its gradient.
        """
        loss, everything = self.loss(progress), nn.ModuleList([self.network, self.algorithm])
        signed = [*((term, -1) for term in terms), *adversarial]
        assert loss.item() == pytest.approx(sum(term.item() for term, _ in signed), rel=1e-4)
        own = set((shared or self.featurizer).parameters())
        is_shared = torch.cat([torch.full((w.numel(),), w in own) for w in everything.parameters()])
        parts = [gradient(t, everything) * torch.where(is_shared, -a, 1) for t, a in signed]
        error = (gradient(loss, everything) - sum(parts)).norm()
        assert all(error < 0.01 * part.norm() for part in parts)


def gradient(value, module):
    weights = list(module.parameters())
    found = torch.autograd.grad(value, weights, retain_graph=True, materialize_grads=True)
    return torch.cat([part.flatten() for part in found])


def coral(one, other):
    means, covariances = one.mean(0) - other.mean(0), one.T.cov() - other.T.cov()
    return means.square().mean() + covariances.square().mean()


def coral_of_pairs(z):
    return sum(coral(z[i == DOMAIN], z[j == DOMAIN]) for i, j in combinations(range(3), 2)) / 3


def fixed_pairs(case, *pairs):
    case.algorithm.pairs = lambda *_: pairs


@given(st.integers(0, 99), st.integers(2, 6), st.integers(2, 4))
def test_the_covariance_distance_is_the_same_for_arrays_and_stacks(seed, n, width):
    one, other = np.random.default_rng(seed).normal(size=(2, 3, n, width))
    expected = [coral(torch.tensor(a), torch.tensor(b)) for a, b in zip(one, other, strict=True)]
    assert covariance_distance([one, other]) == pytest.approx(np.array(expected))


def test_coral():
    case = Case("CORAL", coral_weight=300)
    case.check([ce(case.head(case.z), Y), 300 * coral_of_pairs(case.z)])


def test_dann():
    case = Case("DANN", dann_reversal=0.7)
    case.check([ce(case.head(case.z), Y)], [(ce(case.algorithm.adversary(case.z), DOMAIN), 0.7)])


def test_transforms_agree_with_scipy_and_numpy():
    x = torch.randn(1, 1, 21, 31, generator=torch.Generator().manual_seed(0))
    expected = rotate(x[0, 0].numpy(), -30, reshape=False, order=1)[6:15, 9:22]
    assert rotated(x, -30)[0, 0, 6:15, 9:22].numpy() == pytest.approx(expected, abs=1e-4)
    rows, columns = np.mgrid[-10:11, -15:16]
    spectrum = np.fft.fftshift(np.fft.fft2(x[0, 0].numpy()))
    spectrum[np.hypot(rows / 10.5, columns / 15.5) > 0.5] = 0
    expected = np.fft.ifft2(np.fft.ifftshift(spectrum)).real
    assert low_passed(x, 0.5)[0, 0].numpy() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("twin", "angles"), [("worst", (15, 30, 45, 60)), ("strongest", (60,))])
def test_alignreg(twin, angles):
    case = Case("AlignReg", (1, 8, 8), alignreg_weight=0.3, alignreg_twin=twin)
    plain = case.head(case.z)
    turned = max((case.network(rotated(case.x, -a)) for a in angles), key=lambda out: ce(out, Y))
    case.check([ce(plain, Y) / 2, ce(turned, Y) / 2, 0.3 * (plain - turned).square().sum() / N])


def test_wr():
    case = Case("WR", (1, 8, 8), wr_weight=0.6)
    filtered = [case.featurizer(low_passed(case.x, radius)) for radius in (0.25, 0.5, 0.75)]
    worst = max(filtered, key=lambda z: ce(case.head(z), Y))
    side = ce(case.algorithm.side_head(torch.cat([case.z, worst])), torch.arange(2 * N) // N)
    case.check([ce(case.head(case.z), Y), ce(case.head(worst), Y)], [(0.6 * side, 1)])


@pytest.mark.parametrize("n_domains", [1, 3])
def test_difex(n_domains):
    weights = {"difex_distillation": 2, "difex_alignment": 300, "difex_exploration": 50}
    case = Case("DIFEX", domain=DOMAIN % n_domains, **weights)
    taught = case.algorithm.teacher(torch.fft.fft(case.x).angle())
    case.check([ce(case.algorithm.teacher_head(taught), Y)], progress=0.1)
    one, other = case.z.chunk(2, 1)
    gap = one / one.norm(dim=1, keepdim=True) - other / other.norm(dim=1, keepdim=True)
    distance = coral_of_pairs(other) if n_domains == 3 else coral(*other.chunk(2))
    distilled = 2 * (one - taught.detach()).square().mean()
    case.check([ce(case.head(case.z), Y), distilled, 300 * distance, -50 * gap.square().mean()])


@pytest.mark.parametrize(("margin", "rivals"), [(1e4, 1), (0.03, 2)])
def test_sdmix(margin, rivals):
    case = Case("SDMix", sdmix_margin=margin, sdmix_rivals=rivals)
    partner, weight = (torch.arange(N) + 9) % N, torch.rand(3)[DOMAIN]
    fixed_pairs(case, partner, weight)

    def radius(i):
        z = case.z[(Y[i] == Y) & (DOMAIN[i] == DOMAIN)].detach()
        return (z - z.mean(0)).norm(dim=1).mean()

    def margin_loss(z, y):
        p, distances = case.head(z)[0].softmax(0), []
        for j in [j for j in p.argsort(descending=True) if j != y][:rivals]:
            (slope,) = torch.autograd.grad(p[y] - p[j], z, retain_graph=True)
            distances.append((p[y] - p[j]) / (slope.norm() + 1e-8))
        return -(sum(distances) / rivals).clip(-3 * margin, margin)

    first = second = 0
    for i, (j, share) in enumerate(zip(partner, weight, strict=True)):
        z = case.featurizer((share * case.x[i] + (1 - share) * case.x[j])[None])
        t = share * radius(i) / (share * radius(i) + (1 - share) * radius(j))
        first, second = first + t * margin_loss(z, Y[i]), second + (1 - t) * margin_loss(z, Y[j])
    case.check([first / N, second / N])


def test_sdmix_remembers_earlier_batches():
    algorithm, z = Case("SDMix").algorithm, torch.randn(6, 256)
    algorithm.radii(z[:4], torch.tensor([0, 0, 1, 1]))
    expected = [(z[rows] - z[rows].mean(0)).norm(dim=1).mean() for rows in ([2, 3, 4], [0, 1, 5])]
    torch.testing.assert_close(algorithm.radii(z[4:], torch.tensor([1, 0])), torch.stack(expected))


def test_partners_are_of_the_stated_kinds():
    partner, weight = Case("SDMix").algorithm.pairs(DOMAIN)
    assert (DOMAIN[partner] != DOMAIN).all() and len(weight.unique()) == 3
    partner, _ = Case("MixupGuided").algorithm.pairs(Y, DOMAIN)
    crosses = DOMAIN[partner] != DOMAIN
    assert 0 < crosses.sum() < N and (Y[partner] == Y)[crosses].all()
    partner, found = Case("scDGN").algorithm.pairs(Y, DOMAIN)
    crosses = DOMAIN[partner] != DOMAIN
    assert found.all() and 0 < crosses.sum() < N and ((Y[partner] == Y) == crosses).all()


@given(st.integers(0, 9999))
def test_the_blend_solves_the_linear_programme(seed):
    *columns, aim = np.random.default_rng(seed).normal(size=(3, 4))
    g = np.stack(columns, 1)
    gains = g.T @ aim
    best = gains.argmax()
    floors = {j: gains[j] * (gains > 0).any() for j in (0, 1) if gains[j] <= 0} | {best: 0}
    rows, limits = [-g.T @ g[:, j] for j in floors], [-floor for floor in floors.values()]
    expected = linprog(-gains, rows, limits, [[1, 1]], [1]).x[0]
    found = _mixup_guided.class_share(*map(torch.tensor, (*columns, aim)))
    assert found == pytest.approx(expected, abs=1e-6)


def test_mixup_guided(monkeypatch):
    case, seen = Case("MixupGuided", dann_reversal=2), []
    partner, weight = torch.randperm(N), torch.rand(N)
    fixed_pairs(case, partner, weight)
    monkeypatch.setattr(_mixup_guided, "class_share", lambda *three: seen.extend(three) or 0.25)
    loss, adversary = case.loss(), case.algorithm.adversary
    class_loss, domain_loss = ce(case.head(case.z), Y), ce(adversary(case.z), DOMAIN)
    x = weight[:, None, None] * case.x + (1 - weight[:, None, None]) * case.x[partner]
    labels = weight[:, None] * torch.eye(4)[Y] + (1 - weight[:, None]) * torch.eye(4)[Y[partner]]
    three = (class_loss, -2 * domain_loss, ce(case.network(x), labels))
    expected = [gradient(term, case.featurizer) for term in three]
    assert all(part.norm() > 0.01 for part in expected)
    torch.testing.assert_close(seen, expected)
    blend = 0.25 * expected[0] + 0.75 * expected[1]
    torch.testing.assert_close(gradient(loss, case.featurizer), blend)
    for head, term in ((case.head, class_loss), (adversary, domain_loss)):
        torch.testing.assert_close(gradient(loss, head), gradient(term, head))


def test_diversify_trains_one_part_in_each_pass():
    case = Case("DIVERSIFY", latent_class_reversal=0.3, diversify_reversal=0.6)
    algorithm, latent, trunk = case.algorithm, case.algorithm.latent, case.featurizer.trunk(case.x)
    latent.labels = DOMAIN.clone()
    algorithm.start_pass(0, case.network, lambda: [case.x])
    case.check([ce(algorithm.joint_head(trunk), 4 * DOMAIN + Y)])

    algorithm.start_pass(1, case.network, lambda: [case.x])
    z = latent.bottleneck(trunk.detach())
    hidden = [(ce(latent.class_adversary(z), Y), 0.3)]
    case.check([ce(latent.head(z), DOMAIN)], hidden, shared=latent.bottleneck)

    algorithm.start_pass(2, case.network, lambda: [case.x])
    weights, points = latent.head(z).softmax(1).detach().numpy(), np.c_[z.detach(), np.ones(N)]
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    for _ in range(2):
        labels = cdist(points, weights.T @ points / weights.sum(0)[:, None], "cosine").argmin(1)
        weights = np.eye(3)[labels]
    assert latent.labels.tolist() == labels.tolist() != DOMAIN.tolist()
    z = case.featurizer.bottleneck(trunk.detach())
    case.check([ce(case.head(z), Y)], [(ce(algorithm.adversary(z), latent.labels), 0.6)])


def test_adarnn_gates_and_then_boosts():
    y, period = torch.linspace(-1, 1, N), torch.arange(N) // 12
    case = Case("AdaRNN", (2, 5), "gru", y, period, adarnn_weight=500)
    algorithm, states, x = case.algorithm, [], case.x.permute(2, 0, 1)
    for layer in case.featurizer.trunk.layers:
        states.append(x := layer(x)[0])
    errors = [part.mean() for part in (case.head(case.z)[:, 0] - y).square().chunk(2)]
    distances = torch.stack([torch.stack([coral(*h.chunk(2)) for h in layer]) for layer in states])
    gated = torch.stack(
        [
            gate(torch.cat(layer.transpose(0, 1).chunk(2), 2).flatten(1)).sigmoid().mean(0)
            for gate, layer in zip(algorithm.gates, states, strict=True)
        ]
    ).softmax(1)
    case.check([*errors, *(500 * gated * distances).sum(1)], progress=0.1)
    assert gradient(case.loss(0.1), algorithm.gates).any()

    rise = torch.tensor([[0.5, -0.5, 0, 2, -1], [0, 0, 0, 0, 1]])
    algorithm.earlier_distances, algorithm.distances = torch.ones(2, 5), 1 + rise
    algorithm.start_pass(0, case.network, list)
    boosted = torch.where(rise > 0, gated * (1 + rise.sigmoid()), gated).detach()
    case.check([*errors, *(500 * boosted / boosted.sum(1, keepdim=True) * distances).sum(1)])
    torch.testing.assert_close(algorithm.distances, distances)


def test_scdgn():
    case = Case("scDGN", (6,), "mlp", scdgn_weight=2, scdgn_margin=3)
    partner = torch.tensor([i + 1 if i % 2 == 0 else (i + 8) % N for i in range(N)])
    fixed_pairs(case, partner, torch.arange(N) > 1)
    z = case.algorithm.adversary(case.z)
    distance = [((z[i] - z[partner[i]]).square().sum() + 0.001).sqrt() for i in range(N)]
    together = sum(0.5 * distance[i] ** 2 for i in range(2, N, 2))
    apart = sum(0.5 * (3 - distance[i]).relu() ** 2 for i in range(3, N, 2))
    case.check([ce(case.head(case.z), Y)], [(2 * together / N, 1), (2 * apart / N, 1)])


def test_rise(monkeypatch):
    rng = np.random.default_rng(0)
    lessons = [rng.normal(size=size).astype(np.float32) for size in ((N, 5), (4, 2, 5), (4, 3, 5))]
    monkeypatch.setattr(algorithm_class("RISE"), "teacher_embeddings", lambda *_: lessons)
    case = Case("RISE", (6,), "mlp", rise_hint=0.6, rise_temperature=2, rise_distance=1.5)
    images, prompts, anchors = map(torch.tensor, lessons)
    texts = (prompts / prompts.norm(dim=2, keepdim=True)).mean(1)
    logits, u = case.head(case.z), case.algorithm.projection(case.z)
    teacher = (100 * cosine(images[:, None], texts[None], dim=2) / 2).log_softmax(1)
    hint = 4 * (teacher.exp() * (teacher - (logits / 2).log_softmax(1))).sum(1).mean()
    own, aim = (cosine(z[:, None], anchors[Y], dim=2).softmax(1) for z in (u, texts[Y]))
    absolute, relative = (1 - cosine(u, texts[Y])).mean(), 10 * (own - aim).square().mean()
    case.check([0.6 * hint, 0.4 * ce(logits, Y), 1.5 * absolute, 1.5 * relative])
