"""Measures Headrace on a Ray cluster on this machine."""
