"""The sizes past which input is refused."""

from wgdro_plugin._errors import InputError

MAX_CLASSES = 2048
MAX_ATTRIBUTE_VALUES = 512
MAX_GROUPS = 4096
MAX_MEMBERSHIP_CELLS = 250_000_000  # rows times groups: 2 GB in double precision


def check_limit(what: str, count: int, limit: int, cure: str) -> None:
    if count > limit:
        raise InputError(f"there are {count:,} {what}, and the limit is {limit:,}. {cure}")
