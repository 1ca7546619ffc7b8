"""Storage of guidance, in a compressed format that stays inside this package.

`records` loads and saves guidance, and `spans` lists what is stored without reading values. They are built on
`block_table`, which reads and writes the table's rows, and `codec`, which compresses the values.
"""
