"""Text encoders are used as their own files state, and read a long text whole."""

import json
import os

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import save_file

from tests.wilds_folders import save_text_backbone
from wgdro_plugin._errors import InputError
from wgdro_plugin.backbones._backbone import backbone_for
from wgdro_plugin.backbones._hugging_face import load
from wgdro_plugin.backbones._inputs import Texts
from wgdro_plugin.backbones._stages import TrainedStages, freeze
from wgdro_plugin.backbones._zero_shot import likeliest_descriptions

TEXTS = ["very good", "so very poor north well", "", "great"]
POOLINGS = {
    "cls_token": lambda states: states[0],
    "max_tokens": lambda states: states.max(0),
    "mean_tokens": lambda states: states.mean(0),
    "mean_sqrt_len_tokens": lambda states: states.sum(0) / len(states) ** 0.5,
    "weightedmean_tokens": lambda states: np.average(states, 0, range(1, len(states) + 1)),
    "lasttoken": lambda states: states[-1],
}


@pytest.fixture(autouse=True)
def full_precision(monkeypatch):
    for module in ("_runtime", "backbones._base"):
        monkeypatch.setattr(f"wgdro_plugin.{module}.gains_from_bfloat16", lambda: False)


@pytest.fixture
def net(tmp_path):
    return save_text_backbone(tmp_path / "net", layers=2)


def write(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(content))


def state(net, pooling, *more, **encoder):
    kinds = ["Transformer", "Pooling", *more]
    paths = ["", *kinds[1:]]
    modules = zip(paths, (f"sentence_transformers.models.{kind}" for kind in kinds), strict=True)
    write(net / "modules.json", [{"path": path, "type": kind} for path, kind in modules])
    write(net / "Pooling" / "config.json", pooling)
    write(net / "sentence_bert_config.json", encoder)


def backbone_of(net, texts=TEXTS):
    return backbone_for(Texts(texts), {"backbone": str(net)})


def embedded(net, texts=TEXTS):
    return backbone_of(net, texts).embed(Texts(texts))


def states_of(net, texts=TEXTS):
    """One text at a time, by transformers alone."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(net)
    model = transformers.AutoModel.from_pretrained(net).requires_grad_(False)
    return [model(**tokenizer(t, return_tensors="pt")).last_hidden_state[0].numpy() for t in texts]


def close(expected):
    return pytest.approx(np.array(expected), abs=1e-5)


def test_each_pooling_is_as_its_file_states(net):
    states = states_of(net)
    assert embedded(net) == close([s.mean(0) for s in states])
    for switch, pool in POOLINGS.items():  # in one folder, so the cache must tell them apart
        state(net, {f"pooling_mode_{name}": name == switch for name in POOLINGS})
        assert embedded(net) == close([pool(s) for s in states])
    state(net, {"pooling_mode": ["mean", "cls"]})
    assert embedded(net) == close([[*s.mean(0), *s[0]] for s in states])


def test_dense_and_normalising_layers_follow_the_pooling(net):
    state(net, {"pooling_mode": "cls"}, "Dense", "Normalize")
    sizes = {"in_features": 16, "out_features": 5}
    write(net / "Dense" / "config.json", sizes | {"activation_function": "torch.nn.Tanh"})
    for _ in range(2):  # new weights are not served from the cache
        weight, bias = torch.randn(5, 16) / 4, torch.randn(5)
        save_file({"linear.weight": weight, "linear.bias": bias}, net / "Dense/model.safetensors")
        dense = np.tanh([weight.numpy() @ s[0] + bias.numpy() for s in states_of(net)])
        assert embedded(net) == close(dense / np.linalg.norm(dense, axis=1, keepdims=True))


def test_the_case_the_prompt_and_the_width_are_as_stated(net):
    write(net / "tokenizer_config.json", {"do_lower_case": False})
    state(net, {"pooling_mode": "mean"}, do_lower_case=True)
    usage = {"prompts": {"query": "so well "}, "default_prompt_name": "query", "truncate_dim": 3}
    write(net / "config_sentence_transformers.json", usage)
    assert embedded(net, ["Very GOOD"]) == close(
        [states_of(net, ["so well very good"])[0].mean(0)[:3]]
    )


def test_a_module_that_is_not_known_is_refused(net):
    state(net, {"pooling_mode": "mean"}, "LSTM")
    with pytest.raises(InputError, match="has the modules Transformer, Pooling, LSTM"):
        embedded(net)


def test_a_long_text_is_the_mean_of_its_pieces(net):
    state(net, {"pooling_mode": "cls"}, max_seq_length=6)
    pieces = ["very good north so", "poor fair south well", "very very great"]
    *parts, short = (s[0] for s in states_of(net, [*pieces, "poor"]))
    assert embedded(net, [" ".join(pieces), "poor"]) == close(
        [np.average(parts, 0, [6, 6, 5]), short]
    )


def test_a_text_past_the_limit_is_refused(net):
    with pytest.raises(InputError, match="has 100,005 characters, and the limit is 100,000"):
        backbone_of(net, ["good", "very " * 20_001])


def test_fine_tuning_reads_the_end_of_a_long_text(net):
    state(net, {"pooling_mode": "mean"}, max_seq_length=6)
    backbone = backbone_of(net)
    network = backbone.network().eval()
    tokens = backbone.batch(["very " * 60 + "great", "poor"]).cpu()
    network(tokens)[0, 0].backward()
    gradients = network.encoder.get_input_embeddings().weight.grad
    assert gradients[tokens[0, -2, 0]].any() and not gradients[tokens[1, 1, 0]].any()
    last = network.encoder.encoder.layer[1].output.dense.weight
    whole, last.grad = last.grad, None
    freeze(network, 1)
    stages = TrainedStages.of(network, 1, tokens)
    stages(stages.frozen_output(tokens))[0, 0].backward()
    assert (last.grad - whole).norm() < 0.01 * whole.norm()


@pytest.mark.parametrize("precision", [torch.float16, torch.bfloat16])
def test_a_model_saved_in_half_precision_is_loaded_in_full(net, precision):
    full = embedded(net)
    transformers.AutoModel.from_pretrained(net).to(precision).save_pretrained(net)
    assert {weight.dtype for weight in backbone_of(net).network().parameters()} == {torch.float32}
    assert embedded(net) == pytest.approx(full, abs=0.03)


def test_no_kernel_is_fetched_whatever_the_model_asks_for(net, monkeypatch):
    from transformers.integrations import hub_kernels

    monkeypatch.setenv("USE_HUB_KERNELS", "YES")
    monkeypatch.setattr(hub_kernels, "get_kernel", pytest.fail)
    config = json.loads((net / "config.json").read_text())
    write(net / "config.json", config | {"attn_implementation": "kernels-community/flash-attn2"})
    assert embedded(net).shape == (4, 16)
    assert os.environ["USE_HUB_KERNELS"] == "NO"
    monkeypatch.setattr(
        transformers.BertModel, "post_init", lambda _: hub_kernels.get_kernel("a/b")
    )
    with pytest.raises(InputError, match="runs no downloaded code"):
        load("AutoModel", str(net))


def test_entailment_is_found_at_the_end_of_a_long_text(net, monkeypatch):
    def agreement(self, input_ids, token_type_ids, **_):
        """The description's one word is entailed where the text has it."""
        word = input_ids[torch.arange(len(input_ids)), token_type_ids.argmax(1)]
        found = ((input_ids == word[:, None]).sum(1) > 1).float()
        return transformers.modeling_outputs.SequenceClassifierOutput(
            logits=torch.stack([-found, found], 1)
        )

    config = json.loads((net / "config.json").read_text())
    labels = {"id2label": {0: "no", 1: "ENTAILMENT"}, "label2id": {"no": 0, "ENTAILMENT": 1}}
    write(net / "config.json", config | labels)
    monkeypatch.setattr(transformers.BertForSequenceClassification, "forward", agreement)
    texts = Texts(["very " * 7000 + "south", "very " * 600 + "north", "south"])
    like = backbone_of(net).preprocessing
    assert likeliest_descriptions(texts, ["north", "south"], str(net), like).tolist() == [1, 0, 1]
