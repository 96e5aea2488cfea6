"""The wiring: library, command line, configuration, service and HTTP API."""
