"""Storage, hashing, privacy settings and terminal messages."""
