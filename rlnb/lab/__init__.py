"""The dashboard, and the tools that find bugs."""
