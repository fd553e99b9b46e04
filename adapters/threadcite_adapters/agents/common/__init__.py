"""Modules that the agent adapters share."""
