"""Workers on a Ray cluster. Only the driver's process and the actors import Ray, and never the server."""
