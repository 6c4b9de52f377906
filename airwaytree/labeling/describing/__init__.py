"""From the subtrees that the search labelled to each branch's name and confidence, and the pattern in words."""
