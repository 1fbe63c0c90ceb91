"""What training leaves on disk: run folders, checkpoints and studies."""
