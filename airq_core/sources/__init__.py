"""Everything that comes in: the feeds, users' files and the inbox."""
