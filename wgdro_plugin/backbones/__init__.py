"""Private: pretrained image and text networks, the feature cache and zero-shot models."""
