"""From rows as they were read to a network's inputs."""
