"""The host's model, in the two parts that our algorithms take."""

import sys
from argparse import Namespace
from pathlib import Path

import torch
from torch import nn


def pretrained_parts(host: Namespace, n_classes: int) -> tuple[nn.Module, nn.Linear]:
    """For text, the featurizer lacks the untrained layers of the host's head."""
    return sys.modules["models.initializer"].initialize_model(host, n_classes, is_featurizer=True)


def trained_parts(host: Namespace, n_classes: int) -> tuple[nn.Module, nn.Linear]:
    """The very model that the host's ERM and groupDRO train, cut before its last layer."""
    if "bert" not in host.model or host.load_featurizer_only or _continues_a_plain_head(host):
        return pretrained_parts(host, n_classes)
    model = sys.modules["models.initializer"].initialize_model(host, n_classes)
    classifier, model.classifier = model.classifier, nn.Identity()
    return model, classifier


def _continues_a_plain_head(host: Namespace) -> bool:
    """Release 0.1.0 put the last layer straight on the encoder."""
    saved = sorted(Path(host.log_dir).glob(f"{host.dataset}_seed:{host.seed}_epoch:*_model.pth"))
    if not (saved and (host.resume or host.eval_only)):
        return False
    names = torch.load(saved[-1], "cpu", weights_only=True)["algorithm"]
    return any(name.startswith("model.0.embeddings.") for name in names)
