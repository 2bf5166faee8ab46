import sys

from rich.console import Console
from rich.progress import Progress


def progress_bar() -> Progress:
    """On stderr, if that is a terminal. What is printed meanwhile appears above it, or in the file that stdout is."""
    console = Console(stderr=True)
    return Progress(
        console=console, transient=True, redirect_stdout=sys.stdout.isatty(), disable=not console.is_terminal
    )
