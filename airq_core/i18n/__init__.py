"""Text in Chinese and English.

A `Message` (`messages.py`) is for text whose language is chosen later, as when it is stored. Its templates are in
`messages.toml`. A `Translator` (`translator.py`) renders messages, and translates page text through `zh.po`.
"""
