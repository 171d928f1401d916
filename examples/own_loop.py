"""The loss in your own PyTorch loop, with memberships estimated from noisy labels."""

import numpy as np
import torch

from wgdro_plugin import SoftGroupDROLoss, estimate_groups

rng = np.random.default_rng(0)


def patients(n, usual_share):
    """The site is easier to read than the illness, and `usual_share` of the time they agree."""
    ill = rng.integers(2, size=n)
    site = np.where(rng.random(n) < usual_share, ill, 1 - ill)
    x = (
        rng.normal(size=(n, 6))
        + np.outer(ill, [2, 1, 0, 0, 0, 0])
        + np.outer(site, [0, 0, 4, 0, 0, 0])
    )
    return torch.tensor(x, dtype=torch.float32), torch.tensor(ill), site


x, y, true_site = patients(4000, usual_share=0.95)
recorded_site = np.where(rng.random(len(y)) < 0.2, 1 - true_site, true_site)
estimate = estimate_groups(x.numpy(), y.numpy(), recorded_site, random_state=0)
memberships = torch.tensor(estimate.memberships)
print(f"estimated noise: {estimate.noise_rate:.1%}" if estimate.identifiable else estimate.note)

torch.manual_seed(0)
model = torch.nn.Linear(6, 2)
objective = SoftGroupDROLoss(n_groups=len(estimate.groups), step_size=0.01)
optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
for _ in range(30):
    for rows in torch.randperm(len(y)).split(500):
        losses = torch.nn.functional.cross_entropy(model(x[rows]), y[rows], reduction="none")
        optimizer.zero_grad()
        objective(losses, memberships[rows]).backward()
        optimizer.step()

x, y, site = patients(4000, usual_share=0.5)
correct = (model(x).argmax(1) == y).numpy()
for label, value in estimate.groups:
    print(f"ill={label} site={value}: {correct[(y.numpy() == label) & (site == value)].mean():.1%}")
