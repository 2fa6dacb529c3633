"""What any program needs: errors, files, progress and a cache. Nothing here knows about models."""
