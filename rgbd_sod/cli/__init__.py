"""The `rgbd-sod` command."""

import sys
from collections.abc import Sequence

from .parser import build_parser

_EXTRAS = {"onnx": "onnx", "onnxruntime": "onnx", "onnxscript": "onnx", "matplotlib": "plots"}


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    from . import commands  # only now, so that --help is instant

    try:
        return getattr(commands, arguments.command)(arguments) or 0
    except ModuleNotFoundError as error:
        package = str(error.name).partition(".")[0]
        if package not in _EXTRAS:
            raise
        commands.report(f'this needs {package}. In the rgbd_sod checkout, run: pip install ".[{_EXTRAS[package]}]"')
    except (OSError, ValueError, FloatingPointError) as error:
        commands.report(str(error))
    except KeyboardInterrupt:
        print(file=sys.stderr)
        return 130
    return 1
