"""The tools, their limits, and the executor through which every controller calls them."""
