"""The `musfa` command, with one module for each command group."""
