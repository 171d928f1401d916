"""The anchored recipe, the cut after frozen stages, and what feeds the network."""

import json

import numpy as np
import pandas as pd
import pytest
import torch

from tests.synthetic import image_table, refusal, train, wgdro
from tests.wilds_folders import save_text_backbone
from wgdro_plugin import _runtime
from wgdro_plugin.backbones._image_format import View
from wgdro_plugin.backbones._images import ImageBackbone
from wgdro_plugin.backbones._inputs import Images
from wgdro_plugin.backbones._preprocessing import ImagePreprocessing, TextPreprocessing
from wgdro_plugin.backbones._stages import TrainedStages, freeze, stages_of
from wgdro_plugin.backbones._text_network import TextNetwork
from wgdro_plugin.data._split import Examples, Split
from wgdro_plugin.models._batches import BatchLoader, BatchRequest
from wgdro_plugin.training._config import resolve_config
from wgdro_plugin.training._folder import RunFolder


@pytest.fixture(scope="module")
def flags(tmp_path_factory, tiny_backbone):
    columns = {"target": "kind", "attribute": "light", "image_column": "file"}
    data = image_table(tmp_path_factory.mktemp("images"))
    return {"data": data, **columns, "backbone": tiny_backbone, "image_size": 32}


def records(folder):
    return [json.loads(line) for line in (folder / "results.jsonl").read_text().splitlines()]


def test_the_frozen_head_is_the_first_candidate_and_wins_where_training_harms(tmp_path, flags):
    frozen = train(tmp_path / "frozen", **flags)
    tuned = train(tmp_path / "tuned", **flags, finetune=True, epochs=1, batch_size=8, lr=0.9)
    assert records(tmp_path / "tuned")[0]["val_selection_score"] == frozen["selection"]["score"]
    assert tuned["selection"]["step"] == 0 and tuned["test"] == frozen["test"]


def test_a_users_own_image_is_mirrored_only_on_request(flags):
    own = {name: str(value) for name, value in flags.items()} | {"finetune": True}
    assert resolve_config(own)["augment"] == "crop"
    assert resolve_config({"dataset": "waterbirds", "finetune": True})["augment"] == "crop_flip"


@pytest.fixture
def last_wins(monkeypatch):
    """Each later candidate scores higher, so a tuned network is what gets stored."""
    scores = iter(range(10**6))
    monkeypatch.setattr(
        "wgdro_plugin.groups._selection.Validation.score", lambda *_: (next(scores), 0)
    )


@pytest.mark.parametrize("stages", [None, 1, 0])
def test_only_the_last_stages_move_and_the_stored_network_is_the_one_scored(
    tmp_path, flags, last_wins, stages
):
    more = {} if stages is None else {"trained_stages": stages}
    summary = train(tmp_path, **flags, **more, finetune=True, epochs=2, batch_size=8, lr=0.02)
    stored = RunFolder(tmp_path).load_checkpoint()[0].model
    start = ImageBackbone(ImagePreprocessing(str(flags["backbone"]))).network().state_dict()
    moved = [
        name for name in start if not np.array_equal(start[name], stored[f"featurizer.{name}"])
    ]
    stem = {"conv1", "bn1", "layer1", "layer2"}
    expected = {1: {"layer4"}, None: {"layer3", "layer4"}, 0: {*stem, "layer3", "layer4"}}
    assert {name.split(".")[0] for name in moved} == expected[stages]
    assert not any("running" in name for name in moved)
    assert records(tmp_path)[-1]["val_average_accuracy"] == summary["val"]["average_accuracy"]


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ({"trained_stages": 9}, "this backbone has 5"),
        ({"lr": 1}, "undoes every step"),
        ({"recipe": "thesis", "augment": "none"}, "augment applies only"),
    ],
)
def test_bad_settings_leave_the_folder_free(tmp_path, flags, capsys, more, words):
    folder = tmp_path / "run"
    assert words in refusal(capsys, "train", **flags, **more, finetune=True, output_dir=folder)
    assert not folder.exists()


@pytest.mark.parametrize("name", ["test_resnet", "test_vit", "test_convnext", "test_efficientnet"])
def test_an_image_network_is_the_same_through_its_cut(name):
    network = ImageBackbone(ImagePreprocessing(name, 32)).network(pretrained=False).eval()
    x, n_frozen = torch.randn(3, 3, 32, 32), len(stages_of(network)) - 1
    freeze(network, n_frozen)
    stages = TrainedStages.of(network, n_frozen, x)
    features = stages(stages.frozen_output(x))
    torch.testing.assert_close(features, network(x), atol=1e-2, rtol=1e-2)
    features.square().sum().backward()
    assert all((p.grad is not None) == p.requires_grad for p in network.parameters())


@pytest.mark.parametrize(("kind", "can_be_cut"), [("bert", True), ("t5", False)])
def test_a_text_encoder_is_the_same_through_its_cut_or_stays_whole(kind, can_be_cut):
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    sizes |= {"num_layers": 2, "d_ff": 8} if kind == "t5" else {"intermediate_size": 8}
    config = transformers.AutoConfig.for_model(kind, vocab_size=20, **sizes)
    model = transformers.AutoModel.from_config(config).eval()
    encoder = model.get_encoder() if kind == "t5" else model
    mask = (torch.arange(9) < torch.randint(1, 10, (30, 1))).long()
    tokens = torch.stack([torch.randint(20, (30, 9)), mask], -1)
    states = encoder(input_ids=tokens[..., 0], attention_mask=mask).last_hidden_state
    expected = (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
    network = TextNetwork(encoder, TextPreprocessing(kind))
    torch.testing.assert_close(network(tokens), expected, atol=1e-5, rtol=1e-4)
    stages = TrainedStages.of(network, 1, tokens)
    assert (stages is not None) == can_be_cut
    if stages:
        torch.testing.assert_close(
            stages(stages.frozen_output(tokens)), expected, atol=1e-2, rtol=1e-2
        )


def test_cached_and_fresh_batches_agree_and_only_the_views_vary(flags):
    backbone = ImageBackbone(ImagePreprocessing(str(flags["backbone"]), 32))
    images = Images.under(str(flags["data"].parent / "images"))
    stages = TrainedStages.of(backbone.network(), 2, backbone.example(images))
    kept, fresh = (
        BatchLoader(Split(images, None, backbone), stages),
        BatchLoader(Examples(images, backbone), stages),
    )
    assert kept.kept is not None and fresh.kept is None
    requests = [BatchRequest(np.array([4, 4, 7]), {1: View((0, step), True)}) for step in range(4)]
    batches = list(kept.batches(requests))
    for one, other in zip(batches, fresh.batches(requests), strict=True):
        torch.testing.assert_close(one, other)
    assert torch.equal(batches[0][0], batches[1][0])
    assert not torch.equal(batches[0][1], batches[1][1])


def test_a_text_encoder_is_fine_tuned_and_predicts_what_it_scored(tmp_path, last_wins):
    y, place = np.arange(80) % 2, np.array(["north", "south"])[np.arange(80) // 2 % 2]
    reviews = [f"{'very ' * (i % 7)}{['poor', 'great'][y[i]]} {place[i]}" for i in range(80)]
    pd.DataFrame({"text": reviews, "y": y, "place": place}).to_csv(tmp_path / "t.csv", index=False)
    backbone = save_text_backbone(tmp_path / "net", layers=2)
    columns = {"target": "y", "attribute": "place", "text_column": "text"}
    given = {"data": tmp_path / "t.csv", **columns, "backbone": backbone, "epochs": 2}
    summary = train(tmp_path / "run", **given, finetune=True, batch_size=8)
    assert RunFolder(tmp_path / "run").load_checkpoint()[0].model["frozen_stages"] == 1
    output = tmp_path / "p.csv"
    assert wgdro("predict", run_dir=tmp_path / "run", data=given["data"], output=output) == 0
    splits = [summary[name] for name in ("train", "val", "test")]
    correct = sum(split["count"] * split["average_accuracy"] for split in splits)
    assert (pd.read_csv(output)["prediction"] == y).sum() == round(correct) > 70


def test_a_gpu_that_cuda_cannot_use_is_named_and_left_alone(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(_runtime, "count_gpus", _runtime.count_gpus.__wrapped__)
    with _runtime.seeded(0):
        assert _runtime.default_device().type == "cpu"
    assert "CUDA cannot use the GPU" in caplog.text
