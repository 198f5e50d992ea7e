"""Days and hours in which a trigger has no slots."""
