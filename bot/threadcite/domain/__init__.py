"""Plain data types of the core, with no I/O."""
