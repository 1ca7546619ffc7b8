"""Benchmarks. Each runnable module measures the product, usually against a peer, and prints Markdown tables."""
