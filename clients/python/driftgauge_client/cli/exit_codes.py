"""Exit codes and top-level error handling for all commands."""

import io
import signal
import sys
import traceback
from collections.abc import Callable
from typing import NoReturn

from driftgauge_client.errors import DriftgaugeError, InvalidRequest, Unavailable
from driftgauge_client.types import Verdict

EXIT_CODES: dict[Verdict, int] = {"fail": 1, "inconclusive": 3, "pass": 0}  # in order of precedence


def run_and_exit(
    action: Callable[[], int], on_error: Callable[[str], object] | None = None
) -> NoReturn:
    """Call `action`, and exit with the code that it returns.

    If it raises, print the error, pass the message to `on_error`, and exit with 2 or 3. Python's
    default exit code for an exception is 1, which would be mistaken for a failed gate.
    """
    from driftgauge_client.masking import mask_text_if_possible
    from driftgauge_client.terminal import print_stderr

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        sys.exit(action())
    except Unavailable as error:  # not masked, since masking would hide the service's IP address
        message, exit_code = str(error), 3
    except InvalidRequest as error:
        message, exit_code = mask_text_if_possible(str(error), None), 2
    except DriftgaugeError as error:
        message, exit_code = mask_text_if_possible(str(error), None), 3
    except KeyboardInterrupt:
        message, exit_code = "Interrupted.", 3
    except Exception:
        message, exit_code = mask_text_if_possible(traceback.format_exc(), None), 3
    try:
        print_stderr(message, "red")
        if on_error:
            on_error(message)
    finally:
        sys.exit(exit_code)
