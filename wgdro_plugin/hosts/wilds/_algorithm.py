"""Any of our algorithms as one of the host's. Only run_expt.py can import this module."""

import math
from argparse import Namespace
from typing import Any

import torch
from algorithms.single_model_algorithm import SingleModelAlgorithm
from configs.supported import algo_log_metrics
from losses import initialize_loss
from torch import Tensor, nn

from wgdro_plugin.algorithms._base import Task
from wgdro_plugin.algorithms._losses import loss_module
from wgdro_plugin.hosts.wilds._networks import trained_parts
from wgdro_plugin.hosts.wilds._options import Plan
from wgdro_plugin.models._sampling import Sampling
from wgdro_plugin.tasks import Classification


class AlgorithmAdapter(SingleModelAlgorithm):
    batches_done: Tensor

    def __init__(
        self,
        plan: Plan,
        host: Namespace,
        datasets: dict[str, Any],
        grouper: Any,
        sampling: Sampling,
    ) -> None:
        assert plan.algorithm is not None
        train, n_batches = datasets["train"]["dataset"], len(datasets["train"]["loader"])
        featurizer, classifier = trained_parts(host, train.n_classes)
        task = Task(
            Classification(train.n_classes),
            sampling.group_sizes,
            classifier.in_features,
            lambda: nn.Sequential(*trained_parts(host, train.n_classes)),
        )
        # The host optimises, clips and saves one module, so the algorithm's own state is in it.
        super().__init__(
            config=host,
            model=nn.ModuleList(
                [featurizer, classifier, loss_module(plan.algorithm, plan.config, task)]
            ),
            grouper=grouper,
            loss=initialize_loss(host.loss_function, host),
            metric=algo_log_metrics[host.algo_log_metric],
            n_train_steps=math.ceil(n_batches / host.gradient_accumulation_steps) * host.n_epochs,
        )
        self.train_rows = torch.as_tensor(train.indices)  # sorted
        self.memberships = sampling.memberships
        self.n_batches = n_batches * host.n_epochs
        self.register_buffer("batches_done", torch.tensor(0))

    def process_batch(self, batch: list[Tensor], unlabeled_batch: None = None) -> dict[str, Any]:
        x, y, metadata = batch[0].to(self.device), batch[1].to(self.device), batch[2]
        featurizer, classifier, algorithm = self.model
        if self.is_training:
            positions = torch.searchsorted(self.train_rows, metadata[:, -1].contiguous())
            memberships = self.memberships[positions].to(self.device)
            progress = int(self.batches_done) / self.n_batches
            self.batches_done += 1
            rows = positions.to(self.device)
            objective, found = algorithm(featurizer, classifier, x, y, memberships, progress, rows)
            logits = found.logits
        else:  # held-out rows have no memberships
            logits = classifier(featurizer(x))
            objective = algorithm.task.target.losses(logits, y).mean()
        return {
            "g": self.grouper.metadata_to_group(metadata).to(self.device),
            "y_true": y,
            "y_pred": logits,
            "metadata": metadata,
            "objective": objective,
        }

    def objective(self, results: dict[str, Any]) -> Tensor:
        return results["objective"]
