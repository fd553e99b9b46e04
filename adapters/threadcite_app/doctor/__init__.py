"""The checks of `threadcite doctor`."""
