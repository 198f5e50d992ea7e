"""The pages. They are drawn here; the script only fetches them again and presses the API."""
