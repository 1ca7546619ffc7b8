"""The daily archive of CNEMC's city values."""
