"""Figures and playback, made from plain data."""
