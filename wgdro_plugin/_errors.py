"""Mistakes that a user can fix, and how a command reports them."""

import difflib
import io
import os
import sys
from collections.abc import Callable, Iterable

_MAX_CHOICES_SHOWN = 40


class InputError(ValueError):
    """Its message is one line that names the cause and the cure."""


def unknown_name(kind: str, name: object, choices: Iterable[object]) -> InputError:
    """The error for a name outside `choices`, with the nearest valid one."""
    names = [str(choice) for choice in choices]
    folded = {choice.casefold(): choice for choice in names}
    nearest = difflib.get_close_matches(str(name).casefold(), folded, n=1)
    hint = f" Did you mean {folded[nearest[0]]!r}?" if nearest else ""
    listed = ", ".join(names[:_MAX_CHOICES_SHOWN])
    more = ", ..." if len(names) > _MAX_CHOICES_SHOWN else ""
    return InputError(f"unknown {kind} {name!r}.{hint} Choose from: {listed}{more}")


def unavailable_backbone(name: str, error: Exception) -> InputError:
    reason = (str(error).splitlines() or [type(error).__name__])[0]
    return InputError(
        f"cannot load the backbone {name!r}: {reason} Check the name; its first use "
        "downloads it from Hugging Face, or name a folder that holds it"
    )


def one_line(error: BaseException) -> str:
    return " ".join(str(error).splitlines())


def run_command(program: str, command: Callable[[], int | None]) -> int:
    """The exit status of `command`; what the user can fix is one line, not a traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a console may lack a letter of a user's label
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return command() or 0
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, OSError) as error:
        print(f"{program}: error: {one_line(error)}", file=sys.stderr)
        return 2
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and type(error).__name__ != "OutOfMemoryError":
            raise  # torch's error goes by name, because importing torch is slow
        print(f"{program}: error: out of memory. Use smaller batches or data", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print(f"{program}: interrupted", file=sys.stderr)
        return 130
