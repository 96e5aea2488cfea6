"""The outside: MQTT, files and their formats, the store, and where reports go."""
