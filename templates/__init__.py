"""jinja2 templates, one folder per target."""
