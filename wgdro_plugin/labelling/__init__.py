"""Private: choosing rows to label, the pages that ask for answers, and the audit."""
