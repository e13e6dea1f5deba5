"""The HTTP front end: routes, authentication, error responses and streaming."""
