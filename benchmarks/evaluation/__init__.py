"""The accuracy tasks, their data and their scorers. Nothing here imports the product, so a fault there cannot hide."""
