"""Every public call through every interface, beside its fastest baseline.

`cases` shows how to add a row, and the modules that `__main__.TOPICS` lists hold the rows.
"""
