"""Private: groups without labels: XRM, latent domains and periods."""
