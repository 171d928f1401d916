"""The explicit way into DomainBed and WILDS: `import registry; registry.register()`.

An installed wgdro registers itself at start-up, unless WGDRO_NO_AUTOREGISTER=1 is set.
`python -m registry` lists what is offered.
"""

from wgdro_plugin.hosts import _hook, domainbed, wilds

__all__ = ["offered", "register"]


def register() -> None:
    """Join the hosts, whether or not their modules are imported yet. A second call does nothing.

    Examples
    --------
    >>> import registry
    >>> registry.register()  # at the top of the script that starts the host
    """
    _hook.install()
    domainbed.register()
    if _hook.in_wilds_program():
        wilds.register()


def offered() -> dict[str, list[str]]:
    """The algorithms, datasets and launchers that a host gains. A name it has stays its own.

    Examples
    --------
    >>> import registry
    >>> "WGDRO_EM" in registry.offered()["algorithms"]
    True
    """
    from wgdro_plugin.hosts._groups import hosted_algorithms
    from wgdro_plugin.hosts.domainbed._hparams import DATASETS

    return {"algorithms": [*hosted_algorithms()], "datasets": [*DATASETS], "launchers": ["slurm"]}


if __name__ == "__main__":
    for kind, names in offered().items():
        print(f"{kind}: {', '.join(names)}")
