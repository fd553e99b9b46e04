"""Translations between the core and the outside world."""
