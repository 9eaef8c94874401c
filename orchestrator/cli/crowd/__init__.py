"""The `musfa crowd` commands."""
