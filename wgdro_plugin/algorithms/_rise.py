"""RISE (Huang et al. 2023): distil a model of images and text, and pull features toward text."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import kl_div, mse_loss, normalize

from wgdro_plugin._errors import InputError
from wgdro_plugin._registry import register
from wgdro_plugin._settings import Config, Setting
from wgdro_plugin.algorithms._base import Batch, Task
from wgdro_plugin.algorithms._generalizer import Generalizer, weight_setting
from wgdro_plugin.backbones._image_text_model import ImageTextModel
from wgdro_plugin.backbones._inputs import Images
from wgdro_plugin.data._options import folder_or_name
from wgdro_plugin.data._split import Split

# They name no style, so none that is held out.
_PROMPTS = ("a {}.", "an image of a {}.", "a picture of a {}.", "a small {}.", "a large {}.")
_QUALITIES = ("sharp image", "blurred image", "bright image", "dark image")


@register
class RISE(Generalizer):
    teacher = Setting(
        "rise_teacher",
        str,
        None,
        "a Hugging Face model of images and text, such as google/siglip-base-patch16-224",
        normalize=folder_or_name,
    )
    hint = Setting(
        "rise_hint",
        float,
        0.8,
        "the share of the teacher's soft labels, beside the true ones",
        within="[0, 1]",
        search=lambda random: random.uniform(0.3, 0.9),
    )
    temperature = Setting("rise_temperature", float, 3.0, "of the soft labels", within="(0, inf)")
    distance = weight_setting("rise_distance", 0.5, "of the distances to the text")
    styles = Setting(
        "rise_styles",
        str,
        "quality",
        "the styles of the prompts: words on an image's quality, or the training domains' names",
        choices=("quality", "domains"),
    )
    settings = (teacher, hint, temperature, distance, styles)
    not_in_hosts = "its teacher needs image files and class names, which the host does not pass on"
    soft_labels: Tensor  # (training rows, classes)
    texts: Tensor  # (classes, width)
    anchors: Tensor  # (classes, styles, width)

    def __init__(self, config: Config, task: Task) -> None:
        super().__init__(config, task)
        assert task.train is not None
        images, texts, anchors = map(torch.tensor, self.teacher_embeddings(task.train, config))
        texts, anchors = normalize(normalize(texts, dim=2).mean(1)), normalize(anchors, dim=2)
        soft_labels = (100 * normalize(images) @ texts.T / self.temperature).softmax(1)
        for name, value in {"soft_labels": soft_labels, "texts": texts, "anchors": anchors}.items():
            self.register_buffer(name, value, persistent=False)
        self.projection = nn.Linear(task.n_features, texts.shape[1])

    @classmethod
    def check_data(cls, train: Split, config: Config) -> None:
        super().check_data(train, config)
        cls.teacher_embeddings(train, config)

    @classmethod
    def teacher_embeddings(cls, train: Split, config: Config) -> tuple[np.ndarray, ...]:
        """The teacher's embeddings: of the images, of each class's prompts, and of its styles."""
        space = train.observed.space
        if not isinstance(train.inputs, Images) or train.backbone is None:
            raise InputError("RISE's teacher reads image files. Give a table with --image_column")
        if not (name := cls.teacher.of(config)):  # nothing is downloaded unasked
            raise InputError("name RISE's teacher: --rise_teacher google/siglip-base-patch16-224")
        styles = space.value_names if cls.styles.of(config) == "domains" else _QUALITIES
        if len(styles) < 2:
            raise InputError("rise_styles domains needs two training domains. Choose quality")
        teacher = ImageTextModel(name)

        def by_class(prompts: list[list[str]]) -> np.ndarray:
            words = [prompt.replace("_", " ") for own in prompts for prompt in own]
            return teacher.of_texts(words).reshape(len(prompts), len(prompts[0]), -1)

        return (
            teacher.of_images(train.inputs, train.backbone.preprocessing),
            by_class([[prompt.format(name) for prompt in _PROMPTS] for name in space.class_names]),
            by_class(
                [[f"a {style} of a {name}." for style in styles] for name in space.class_names]
            ),
        )

    def loss(self, batch: Batch) -> Tensor:
        tau = self.temperature
        student = (batch.logits.float() / tau).log_softmax(1)
        hint = tau**2 * kl_div(student, self.soft_labels[batch.rows], reduction="batchmean")
        u, text = normalize(self.projection(batch.features).float()), self.texts[batch.y]
        absolute = 1 - (u * text).sum(1).mean()
        own, aim = ((self.anchors[batch.y] * z[:, None]).sum(2).softmax(1) for z in (u, text))
        distances = absolute + 10 * mse_loss(own, aim)
        return self.hint * hint + (1 - self.hint) * batch.losses.mean() + self.distance * distances
