"""Analyses that belong to one task."""

from rlnb.studies import rat as rat
