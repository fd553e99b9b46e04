"""Traces the figures of an answer to the cells of its query results."""
