"""The web application on which listeners do their tasks."""
