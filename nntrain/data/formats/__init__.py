"""File formats, and the ways in which they spell values. Nothing here knows about models."""
