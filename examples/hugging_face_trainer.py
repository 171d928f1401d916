"""The loss inside Hugging Face's Trainer. It needs `pip install transformers accelerate`."""

import numpy as np
import torch
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments

from wgdro_plugin import SoftGroupDROLoss, estimate_groups


class GroupDROTrainer(Trainer):
    """Each example has `labels` and `memberships`, and the model has an `objective`."""

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.model_accepts_loss_kwargs = False  # so that Trainer averages accumulated batches

    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        outputs = model(**{k: v for k, v in inputs.items() if k not in self.label_names})
        losses = torch.nn.functional.cross_entropy(
            outputs.logits, inputs["labels"], reduction="none"
        )
        loss = self.model.objective(losses, inputs["memberships"])
        return (loss, outputs) if return_outputs else loss


# Made-up reviews, as tokens: four words hint at the rating, and four show the shop. The shop
# mostly goes with the rating, and is recorded wrongly for a fifth of the reviews.
rng, n = np.random.default_rng(0), 1280
rating = rng.integers(2, size=n)
shop = rating ^ (rng.random(n) < 0.1)
hints = rating[:, None] ^ (rng.random((n, 4)) < 0.2)
tokens = 1 + np.hstack([hints, 2 + shop[:, None] ^ (rng.random((n, 4)) < 0.02)])
word_counts = np.eye(5)[tokens].sum(1)  # for real text, the embeddings of a frozen encoder
estimate = estimate_groups(word_counts, rating, shop ^ (rng.random(n) < 0.2), random_state=0)
examples = [
    {"input_ids": ids, "labels": label, "memberships": memberships}
    for ids, label, memberships in zip(tokens, rating.tolist(), estimate.memberships, strict=True)
]


def new_trainer():
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    # Or AutoModelForSequenceClassification.from_pretrained(...), with a tokenizer.
    model = BertForSequenceClassification(BertConfig(vocab_size=5, num_hidden_layers=1, **sizes))
    # As a part of the model, the group weights are in each checkpoint, and rest in evaluation.
    model.objective = SoftGroupDROLoss(n_groups=len(estimate.groups), step_size=0.05)
    arguments = TrainingArguments(
        "trainer_run",
        label_names=["labels", "memberships"],  # Trainer drops columns that it does not know
        per_device_train_batch_size=128,  # large enough to hold some of each group
        learning_rate=0.01,
        num_train_epochs=6,
        save_steps=45,
        disable_tqdm=True,
        report_to="none",
    )
    return GroupDROTrainer(model, arguments, train_dataset=examples)


for name, checkpoint in [("in one go", None), ("resumed", "trainer_run/checkpoint-45")]:
    trainer = new_trainer()
    trainer.train(resume_from_checkpoint=checkpoint)
    print(f"group weights, {name}:", trainer.model.objective.group_weights.numpy(force=True))

correct = trainer.predict(examples).predictions.argmax(1) == rating
for label, value in estimate.groups:
    print(f"rating={label} shop={value}: {correct[(rating == label) & (shop == value)].mean():.1%}")
