"""One package for each kind of data agent."""
