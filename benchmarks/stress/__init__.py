"""Crashes, short memory and many connections. Linux only."""
