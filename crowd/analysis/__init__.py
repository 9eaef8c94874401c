"""Quality control, agreement, consensus boundaries and their validation."""
