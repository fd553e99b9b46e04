"""Decides which process works on a turn, and when: leases, the queue and rate limits."""
