"""Connections that leave HTTP by an upgrade: WebSocket, SPDY, and relaying either to another server."""
