"""Turns what happens into log lines and health."""
