"""Crowdsourced section boundaries: study design, collection, simulation and analysis."""
