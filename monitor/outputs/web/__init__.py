"""The HTTP server. It runs on threads of its own, and only ever reads the latest status."""

from monitor.outputs.web.server import WebLimits, WebServer

__all__ = ["WebLimits", "WebServer"]
