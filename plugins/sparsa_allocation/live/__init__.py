"""The Prometheus client and the HTTP server. Both need the `serve` extra."""
