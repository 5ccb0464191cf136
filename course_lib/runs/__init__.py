"""What `course train` runs: a tuned recipe around a transformer that is handed in."""
