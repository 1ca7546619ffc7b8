"""Output a bulletin and its advice: as text, table rows, an Excel workbook and a Word letter."""
