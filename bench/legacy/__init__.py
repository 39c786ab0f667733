"""Reads what earlier formats stored, and hands the rest of the engine today's form.

Format 1 is that of commit 7769df7, and format 2 that of 1c40110.
"""
