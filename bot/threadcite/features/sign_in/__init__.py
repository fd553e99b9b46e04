"""Users' own sign-in at a vendor."""
