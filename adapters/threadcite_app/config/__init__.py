"""The settings file's models and loader."""

from pathlib import Path

DEFAULT_CONFIG_PATH = Path("threadcite.toml")
