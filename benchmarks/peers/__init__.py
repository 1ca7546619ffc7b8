"""The peers, which run in a virtual environment of their own and import nothing from the product."""
