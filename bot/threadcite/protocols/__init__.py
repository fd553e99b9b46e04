"""The interfaces that agent and chat adapters implement."""
