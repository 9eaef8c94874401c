"""The exception and warning types for a user's input."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Invalid user input. The message names the file, the line or key, and the fix."""


class ReadError(InputError):
    """An existing file could not be read. This may be transient, so no song is excluded for it."""


class InputWarning(UserWarning):
    """Input that is usable but suspect. The message starts with the file and says what was done."""


@contextmanager
def collect_input_warnings() -> Iterator[list[str]]:
    """Yield a list that receives the distinct `InputWarning` messages instead of stderr."""
    messages: list[str] = []
    with warnings.catch_warnings(action="always", category=InputWarning):
        show_warning = warnings.showwarning

        def collect_warning(message, category, *location) -> None:  # type: ignore[no-untyped-def]
            if not issubclass(category, InputWarning):
                show_warning(message, category, *location)
            elif str(message) not in messages:
                messages.append(str(message))

        warnings.showwarning = collect_warning  # type: ignore[assignment]
        yield messages
