"""The `new-key` and `rotate-key` commands."""

import sys

lazy from cryptography.fernet import Fernet

from threadcite_app.cli.options import ConfigOption
from threadcite_app.cli.runner import (
    load_config_or_exit,
    run_command,
)
lazy from threadcite_app.cli import admin


def generate_key() -> None:
    """Print a key for THREADCITE_ENCRYPTION_KEY."""
    sys.stdout.write(f"{Fernet.generate_key().decode()}\n")


def rotate_key(config_path: ConfigOption = None) -> None:
    """Encrypt all stored sign-ins with the first key in THREADCITE_ENCRYPTION_KEY."""
    run_command(admin.rotate_key(load_config_or_exit(config_path)))
