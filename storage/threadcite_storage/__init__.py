"""Tables, queries and migrations. JSON columns are opaque here: the core decodes them."""
