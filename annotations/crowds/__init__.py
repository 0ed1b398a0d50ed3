"""Paid workers who come through an entry link, and anonymising."""
