"""Pure computation: no network, no clock, no configuration files."""
