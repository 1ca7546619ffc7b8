"""Alerts, from forecast to message.

`rules` and `colour_rule` evaluate one forecast, and `reviews` does so for every city. `transitions` and `tracking`
advance the episodes. `wording` and `queueing` fill the outbox, and `delivery`, `digest` and `channels` empty it.
"""
