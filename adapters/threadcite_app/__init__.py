"""The application: configuration, composition root, HTTP server and CLI."""
