"""Authorization, and users' own OAuth credentials."""
