"""Find groups of duplicate images, and merge a group into one item."""
