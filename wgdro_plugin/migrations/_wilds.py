"""Checkpoints of WILDS's run_expt.py, which loads them itself."""

from pathlib import Path


def has_plain_text_head(log_dir: str, dataset: str, seed: int) -> bool:
    """Whether the stored run has its last layer straight on the text encoder, as in c0548c2."""
    import torch

    saved = sorted(Path(log_dir).glob(f"{dataset}_seed:{seed}_epoch:*_model.pth"))
    names = torch.load(saved[-1], "cpu", weights_only=True)["algorithm"] if saved else ()
    return any(name.startswith("model.0.embeddings.") for name in names)
