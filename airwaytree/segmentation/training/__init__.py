"""Trains the segmenter's network. Only this package needs torch."""
