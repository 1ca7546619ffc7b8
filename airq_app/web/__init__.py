"""The dashboard and the HTTP API. `app.create_app` builds the application, and `server` serves it."""
