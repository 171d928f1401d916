"""Private: from observed group labels to memberships."""
