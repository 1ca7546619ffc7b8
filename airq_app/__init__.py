"""The user interfaces: the command line, the dashboard, the HTTP API and the demonstration."""
