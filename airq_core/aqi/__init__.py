"""China's Air Quality Index (HJ 633): `index` computes it, `daily_values` averages hours, and `levels` names it."""
