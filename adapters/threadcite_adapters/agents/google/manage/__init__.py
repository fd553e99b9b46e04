"""The DataAgent resource as a file kept in git."""
