"""MQTT, with each message acknowledged only when the caller says so."""
