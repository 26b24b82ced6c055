"""Analyses that belong to one task."""

from rlnb.studies import rat as rat
from rlnb.studies import textbook as textbook
