"""Private: image files as network inputs."""
