"""Analytical queries on Headrace and on DuckDB: their answers, times and memory."""
