"""Outgoing HTTP: sessions, the vendor client and token providers."""
