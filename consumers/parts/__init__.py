"""Machinery that consumers share. Nothing here imports a consumer."""
