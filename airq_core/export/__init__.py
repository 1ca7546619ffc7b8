"""Convert stored records to the tables, CSV and Markdown that users receive."""
