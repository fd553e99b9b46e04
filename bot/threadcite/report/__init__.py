"""The report model, and its conversion to platform-neutral blocks."""
