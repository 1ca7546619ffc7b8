"""The routes of the dashboard's pages, one module per page. Their templates are in `../templates`."""
