"""Trains an atlas's networks, with torch. Nothing that applies an atlas imports this."""
