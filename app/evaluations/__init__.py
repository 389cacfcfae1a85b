"""Runs evaluations, keeps those from the background, and looks into what they found."""
