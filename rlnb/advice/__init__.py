"""`advise`: tries changes of one setting, and measures which of them helps."""
