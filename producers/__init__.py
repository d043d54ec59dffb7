"""The front ends. Each is a thin layer over `client`."""
