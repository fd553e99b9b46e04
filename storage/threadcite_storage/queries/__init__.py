"""Each query is a function of a connection, to be passed to `Store.run`."""
