"""`dentseg COMMAND`. Nothing heavy is imported until the command is known."""

import atexit
import errno
import sys
from collections.abc import Sequence
from importlib import import_module

from dentseg.cli.help import COMMANDS, overview
from dentseg.cli.shutdown import skip_final_garbage_collection
from dentseg.errors import UserError, suggest
from dentseg.imports import pause_garbage_collection
from dentseg.quiet import DECODERS, silenced
from dentseg.version import __version__


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    command, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if command in ("-h", "--help", "help", "--version"):
        print(f"dentseg {__version__}" if command == "--version" else overview())
        return 0
    atexit.unregister(skip_final_garbage_collection)  # one process may run several commands
    atexit.register(skip_final_garbage_collection)
    try:
        if command not in COMMANDS:
            raise UserError(f"There is no command “{command}”. {suggest(command, COMMANDS)}")
        if {"-h", "--help"} & set(rest):
            print(COMMANDS[command])
            return 0
        with pause_garbage_collection():
            run = import_module(f"dentseg.cli.commands.{command}").main
        with silenced(*DECODERS):
            return run(rest) or 0
    except (UserError, OSError) as error:
        print(f"Error: {explain(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Stopped. Run the same command again to go on.", file=sys.stderr)
        return 130


def explain(error: Exception) -> str:
    """An error in the user's terms."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return "The disk is full. Free some space and run the same command again."
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}. Check the path and its permissions."
    return str(error)
