"""An algorithm of your own. WGDRO_PLUGINS=examples/my_method.py offers it in every front end."""

from wgdro_plugin.extend import Algorithm, Setting, register


@register
class Focal(Algorithm):
    settings = (Setting("focal_gamma", float, 2.0, "how much easy rows fade"),)

    def loss(self, batch):
        return ((1 - (-batch.losses).exp()) ** self.config["focal_gamma"] * batch.losses).mean()
