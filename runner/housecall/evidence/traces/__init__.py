"""OpenTelemetry traces and logs, received on loopback and attached to trials."""
