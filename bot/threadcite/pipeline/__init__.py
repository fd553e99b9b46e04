"""The state machine that takes a turn from a message to a posted answer."""
