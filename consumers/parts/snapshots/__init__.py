"""A repository at one moment, stored as blobs."""
