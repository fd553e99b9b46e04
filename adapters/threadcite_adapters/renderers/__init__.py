"""Renderers for HTML, terminals and chart images."""
