"""Private: reading, splitting, embedding and corrupting data. Importing this loads no torch."""
