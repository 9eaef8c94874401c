"""All use of Ray Train and Ray Tune."""
