"""Numbered teeth: their notations, their usual shapes and places, and a mouth of them."""
