"""Private: from run folders to results, to a comparison, to tables and figures."""
