"""The words that all layers share: what users are shown, and what the store keeps."""
