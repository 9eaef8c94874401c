"""The outputs of an analysis: report, figures and label files."""
