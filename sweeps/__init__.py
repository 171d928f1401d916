"""Sweeps of `wgdro train` and their reports. The interface is `python -m sweeps`."""
