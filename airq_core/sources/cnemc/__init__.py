"""The real-time feed of the China National Environmental Monitoring Centre."""
