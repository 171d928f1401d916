"""The host's model, in the two parts that our algorithms take."""

import sys
from argparse import Namespace

from torch import nn

from wgdro_plugin.migrations._wilds import has_plain_text_head


def pretrained_parts(host: Namespace, n_classes: int) -> tuple[nn.Module, nn.Linear]:
    """For text, the featurizer lacks the untrained layers of the host's head."""
    return sys.modules["models.initializer"].initialize_model(host, n_classes, is_featurizer=True)


def trained_parts(host: Namespace, n_classes: int) -> tuple[nn.Module, nn.Linear]:
    """The very model that the host's ERM and groupDRO train, cut before its last layer."""
    if "bert" not in host.model or host.load_featurizer_only:
        return pretrained_parts(host, n_classes)
    if (host.resume or host.eval_only) and has_plain_text_head(
        host.log_dir, host.dataset, host.seed
    ):
        return pretrained_parts(host, n_classes)
    model = sys.modules["models.initializer"].initialize_model(host, n_classes)
    classifier, model.classifier = model.classifier, nn.Identity()
    return model, classifier
