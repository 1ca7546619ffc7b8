"""The flows' schedules, and the processes of the live service."""
