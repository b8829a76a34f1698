"""The `rgbd-sod` command."""

import io
import sys
from collections.abc import Sequence

from .._utils.extras import EXTRAS, install_advice
from .parser import build_parser

_BESIDE_EXTRAS = ("torch", "timm", "torchvision", "huggingface_hub", "safetensors", "filelock")


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a console that can't show a name must not stop the command
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = build_parser().parse_args(argv)
    from . import commands  # only now, so that --help is instant

    try:
        commands.run_code(arguments.code)
        return getattr(commands, arguments.command)(arguments) or 0
    except ModuleNotFoundError as error:
        if str(error.name).partition(".")[0] not in (*EXTRAS, *_BESIDE_EXTRAS):
            raise
        commands.report(install_advice(error))
    except (OSError, ValueError, FloatingPointError) as error:
        commands.report(str(error))
    except KeyboardInterrupt:
        print(file=sys.stderr)
        return 130
    return 1
