"""Writes TOSA files, and checks them against the framework that they came from."""
