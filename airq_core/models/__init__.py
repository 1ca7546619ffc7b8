"""The model contract, the shared network code, and one module or package for each model."""
