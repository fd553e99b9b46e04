"""The setup wizard of `threadcite init`."""
