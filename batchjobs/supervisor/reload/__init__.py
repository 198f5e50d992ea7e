"""Puts changed settings and definitions into force, and stores their schedules."""
