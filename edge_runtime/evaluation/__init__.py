"""A site's validation study: labels and results in, statistics and reports out."""
