"""The HTTP code that all feeds share: requests, TLS certificates and raw copies of responses."""
