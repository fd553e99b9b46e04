"""The core of threadcite. It knows no vendor, no chat platform and no HTTP."""
